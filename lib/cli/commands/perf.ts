import { randomBytes } from 'node:crypto'
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { Histogram } from '../../histogram.ts'
import type { BatchReport, Producer, ProducerError } from '../../index.ts'
import { defineCommand } from '../command.ts'
import { closeWhenDone, createProducer, reachTopic } from '../connect.ts'
import { drawHistogram } from '../draw-histogram.ts'
import { EXIT, type ExitCode } from '../exit.ts'
import { MAX_LINE_BYTES } from '../input/reader.ts'
import { unlessAborted } from '../io.ts'
import { LIMIT_ADVICE, watchLimits } from '../limits.ts'
import { inOwnTerms } from '../own-terms.ts'
import { COMPRESSION_FLAG, CONNECTION_FLAGS, readSettings, readTopic } from '../settings.ts'
import { formatBytes, formatCount, formatMs, formatRate, plural } from '../units.ts'

/** Far larger than any codec's window, so that values do not compress by repeating. */
const POOL_BYTES = 4 * 1024 * 1024
/** What is written between two looks at the clock and the sockets. */
const BURST_BYTES = 64 * 1024
const RECORD_OVERHEAD_BYTES = 10
const MAX_SLEEP_MS = 100
const PERCENTILES = { p50: 0.5, p95: 0.95, p99: 0.99, p999: 0.999 }

interface Load {
  readonly topic: string
  readonly recordCount: number
  readonly recordBytes: number
  /** Records a second. */
  readonly throughput: number
}

export const perf = defineCommand({
  summary: "Measure a cluster's throughput and latency with made-up records",
  usage: '-b BROKERS -t TOPIC [FLAGS]',
  flags: {
    ...CONNECTION_FLAGS,
    topic: { short: 't', value: 'TOPIC', help: 'Where the records go. They stay there' },
    'num-records': { short: 'c', value: 'N', help: 'How many. Default: 1000000' },
    'record-size': { short: 's', value: 'BYTES', help: 'Of each value, which is random letters. Default: 100' },
    throughput: { value: 'N', help: 'Records a second. Default, or -1: as fast as they go' },
    compression: COMPRESSION_FLAG,
  },
  examples: [
    'millrace perf -b localhost:9092 -t scratch',
    'millrace perf -b localhost:9092 -t scratch -c 50000 --throughput 5000',
  ],

  async run(flags, terminal, io) {
    const settings = readSettings(flags, terminal, io)
    const load: Load = {
      topic: readTopic(flags),
      recordCount: flags.integer('num-records', 1_000_000, 1),
      recordBytes: flags.integer('record-size', 100, 0, MAX_LINE_BYTES),
      throughput: flags.text('throughput') === '-1' ? Infinity : flags.integer('throughput', Infinity, 1),
    }
    const letters = randomLetters(POOL_BYTES + load.recordBytes)
    const latency = new Histogram()
    const halt = new AbortController()
    let failed = 0
    const fail = (count: number, error: ProducerError): void => {
      failed += count
      halt.abort(error)
    }
    const onBatches = (reports: readonly BatchReport[]): void => {
      for (const report of reports) report.error ? fail(report.count, report.error) : addLatencies(latency, report)
    }
    const producer = createProducer({ ...settings, onBatches }, terminal)
    await reachTopic(producer, load.topic, io)

    const startMs = performance.now()
    const rate = (ms: number): string => formatRate(latency.count, latency.count * load.recordBytes, ms)
    const progress = (): string =>
      `${formatCount(latency.count)} of ${formatCount(load.recordCount)}. ${rate(performance.now() - startMs)}`
    const sending = send(producer, load, letters, AbortSignal.any([io.interrupted, halt.signal]))
      .catch((error) => fail(1, error))
      .then(() => closeWhenDone(producer, io.abandoned))
    const limits = watchLimits(producer, load.topic)
    await terminal.withProgress(progress, sending)
    const limitedBy = limits.stop()
    const elapsedMs = performance.now() - startMs

    const { count: stored, meanMs, maxMs } = latency
    const bytes = stored * load.recordBytes
    const percentiles = Object.entries(PERCENTILES).map(([name, share]) => [name, latency.percentileMs(share)] as const)
    const latencyMs = { mean: meanMs, ...Object.fromEntries(percentiles), max: maxMs }
    let exitCode: ExitCode = stored < load.recordCount ? EXIT.interrupted : EXIT.ok
    if (failed > 0) exitCode = EXIT.failed
    const error =
      failed > 0 ? `${plural(failed, 'record')} failed. ${inOwnTerms(halt.signal.reason.message)}` : undefined
    if (stored > 0) {
      terminal.print(
        `${plural(stored, 'record')}, ${formatBytes(bytes)}, in ${formatMs(elapsedMs)}: ${rate(elapsedMs)}\n`,
      )
      const figures = Object.entries(latencyMs).map(([name, ms]) => `${name.replace('999', '99.9')} ${formatMs(ms)}`)
      terminal.print([`Latency: ${figures.join(', ')}`, ...drawHistogram(latency, io.stdout.columns ?? 80)].join('\n'))
      if (limitedBy !== null) terminal.print(`\nLimited by ${limitedBy}: ${LIMIT_ADVICE[limitedBy]}`)
      if (load.throughput === Infinity)
        terminal.print('\nAt full speed, latency is mostly queueing. Try --throughput N.')
    }
    if (error !== undefined) terminal.error(error)
    terminal.printJson({
      topic: load.topic,
      stored,
      failed,
      bytes,
      elapsedMs,
      latencyMs,
      limitedBy,
      histogram: latency.bands(),
      error,
      exitCode,
    })
    return exitCode
  },
})

function randomLetters(length: number): Buffer {
  const letters = randomBytes(length)
  for (let at = 0; at < length; at++) letters[at] = 0x41 + (letters[at] % 26)
  return letters
}

/** Each record's context is the time of its burst, in microseconds. */
async function send(producer: Producer, load: Load, letters: Buffer, stop: AbortSignal): Promise<void> {
  const { topic, recordCount, recordBytes, throughput } = load
  const { buffer, byteOffset } = letters
  const burstCount = Math.ceil(BURST_BYTES / (recordBytes + RECORD_OVERHEAD_BYTES))
  const startMs = performance.now()
  let at = 0
  for (let sent = 0; sent < recordCount && !stop.aborted; ) {
    const sinceMs = performance.now() - startMs
    const due = throughput === Infinity ? recordCount : Math.floor((sinceMs * throughput) / 1000) + 1
    const context = Math.floor(sinceMs * 1000)
    let hasRoom = true
    for (const end = Math.min(due, recordCount, sent + burstCount); sent < end && hasRoom; sent++) {
      hasRoom = producer.write({ topic, value: new Uint8Array(buffer, byteOffset + at, recordBytes), context })
      at = (at + recordBytes) % POOL_BYTES
    }
    const waitMs = sent < recordCount ? (sent * 1000) / throughput - (performance.now() - startMs) : 0
    if (!hasRoom) await unlessAborted(stop, producer.drained(topic))
    else await (waitMs > 0 ? sleep(Math.min(waitMs, MAX_SLEEP_MS)) : nextTurn())
  }
}

/** A report has the latency of its first record. Each later one waited less, by as much as it came later. */
function addLatencies(latency: Histogram, { contexts, latencyMs }: BatchReport): void {
  const timesUs = contexts as readonly number[]
  for (let start = 0, end = 1; start < timesUs.length; start = end++) {
    while (end < timesUs.length && timesUs[end] === timesUs[start]) end++
    latency.add(Math.max(0, latencyMs - (timesUs[start] - timesUs[0]) / 1000), end - start)
  }
}
