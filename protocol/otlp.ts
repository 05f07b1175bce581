// As much of OpenTelemetry's `MetricsData` as client telemetry sends. The numbers are the fields of `metrics.proto`.

export type Labels = Readonly<Record<string, string>>

export interface Metric {
  readonly name: string
  /** A gauge, or a counter of either temporality. */
  readonly kind: 'gauge' | 'delta' | 'cumulative'
  /** In epoch milliseconds, from when the values count. */
  readonly startMs: number
  readonly points: readonly { readonly value: number; readonly labels?: Labels }[]
}

const VARINT = 0
const FIXED_64 = 1
const DELIMITED = 2
const TEMPORALITIES = { delta: 1, cumulative: 2 }

export function encodeMetrics(resource: Labels, metrics: readonly Metric[], atMs: number): Buffer {
  const scope = metrics.map((metric) => message(2, text(1, metric.name), data(metric, atMs)))
  return message(1, message(1, ...attributes(1, resource)), message(2, ...scope))
}

function data({ kind, startMs, points }: Metric, atMs: number): Buffer {
  const encoded = points.map(({ value, labels = {} }) =>
    message(1, time(2, startMs), time(3, atMs), double(4, value), ...attributes(7, labels)),
  )
  if (kind === 'gauge') return message(5, ...encoded)
  const isMonotonic = 1
  return message(7, ...encoded, Buffer.of(tag(2, VARINT), TEMPORALITIES[kind], tag(3, VARINT), isMonotonic))
}

function attributes(field: number, labels: Labels): Buffer[] {
  return Object.entries(labels).map(([name, value]) => message(field, text(1, name), message(2, text(1, value))))
}

function tag(field: number, wireType: number): number {
  return (field << 3) | wireType
}

function message(field: number, ...parts: Buffer[]): Buffer {
  const head = [tag(field, DELIMITED)]
  let length = parts.reduce((sum, part) => sum + part.length, 0)
  for (; length > 127; length >>>= 7) head.push((length & 127) | 128)
  return Buffer.concat([Buffer.of(...head, length), ...parts])
}

function text(field: number, value: string): Buffer {
  return message(field, Buffer.from(value))
}

function time(field: number, epochMs: number): Buffer {
  const bytes = Buffer.alloc(9, tag(field, FIXED_64))
  bytes.writeBigUInt64LE(BigInt(Math.max(0, Math.floor(epochMs))) * 1_000_000n, 1)
  return bytes
}

function double(field: number, value: number): Buffer {
  const bytes = Buffer.alloc(9, tag(field, FIXED_64))
  bytes.writeDoubleLE(value, 1)
  return bytes
}
