import { isUtf8 } from 'node:buffer'
import { type Io, unlessAborted } from '../io.ts'
import { toJsonBytes } from '../record-json.ts'
import { toJsonLine, visible } from '../terminal.ts'
import type { TailedRecord } from './topic-reader.ts'

export type Layout = 'table' | 'json' | 'values'

/** So much is held back to be put in order of time. */
const MAX_HELD_BYTES = 4 * 1024 * 1024
/** Counted for each line, so that tiny ones are bounded too. */
const BYTES_PER_LINE = 200
const MAX_DATE_MS = 8.64e15

/** Writes records as lines, and waits for a slow reader. */
export class Printer {
  count = 0
  /** The reader has left, as `head` does, the output is full, or Ctrl-C was pressed. */
  isClosed = false
  readonly #io: Io
  readonly #toLine: (record: TailedRecord) => string | Buffer
  /** Times never fall within a partition, so sorting by them keeps its order. */
  readonly #latestMs = new Map<number, number>()
  #held: { timeMs: number; line: string | Buffer }[] = []
  #heldBytes = 0

  constructor(io: Io, layout: Layout) {
    this.#io = io
    this.#toLine = { table: toRow, json: toJson, values: io.stdout.isTTY ? toShownValue : toValue }[layout]
  }

  /** Takes records until `count` reaches `limit`. */
  async add(records: Iterable<TailedRecord>, limit: number): Promise<void> {
    for (const record of records) {
      const timeMs = Math.max(record.timestampMs, this.#latestMs.get(record.partition) ?? -1)
      this.#latestMs.set(record.partition, timeMs)
      const line = this.#toLine(record)
      this.#held.push({ timeMs, line })
      this.#heldBytes += line.length + BYTES_PER_LINE
      if (this.#heldBytes > MAX_HELD_BYTES) await this.flush()
      if (++this.count >= limit || this.isClosed) return
    }
  }

  async flush(): Promise<void> {
    const lines = this.#held.sort((one, other) => one.timeMs - other.timeMs).map(({ line }) => line)
    this.#held = []
    this.#heldBytes = 0
    if (lines.length === 0 || this.isClosed) return
    const all = typeof lines[0] === 'string' ? lines.join('') : Buffer.concat(lines as Buffer[])
    const written = new Promise<boolean>((resolve) => this.#io.stdout.write(all, (error) => resolve(!error)))
    this.isClosed = !(await unlessAborted(this.#io.interrupted, written))
  }
}

function toRow({ partition, offset, timestampMs, key, value, headers }: TailedRecord): string {
  const time = timestampMs >= 0 && timestampMs <= MAX_DATE_MS ? new Date(timestampMs).toISOString() : timestampMs
  const named = headers.map(([name, bytes]) => `\t${visible(name)}=${shown(bytes)}`).join('')
  return `${partition}\t${offset}\t${time}\t${shown(key)}\t${shown(value)}${named}\n`
}

function toJson({ partition, offset, timestampMs: timestamp, key, value, headers }: TailedRecord): string {
  const pairs = headers.map(([name, bytes]) => [name, toJsonBytes(bytes)])
  const record = { partition, offset, timestamp, key: toJsonBytes(key), value: toJsonBytes(value), headers: pairs }
  return `${toJsonLine(record)}\n`
}

/** A backslash and an x, in the upper two of four bytes. */
const ESCAPE_START = 0x5c78_0000
const HEX_DIGITS = Buffer.from('0123456789abcdef')
const LINE_END = Buffer.from('\n')

function toValue({ value }: TailedRecord): Buffer {
  return value === null ? LINE_END : Buffer.concat([value, LINE_END])
}

function toShownValue({ value }: TailedRecord): string {
  return `${shown(value)}\n`
}

/** Bytes that are not UTF-8 keep their printable ASCII, which is often all that one can recognise. */
function shown(bytes: Buffer | null): string {
  if (bytes === null) return 'NULL'
  if (isUtf8(bytes)) return visible(bytes.toString())
  // By hand, as `replace` would hold a string for every byte of a large record.
  const out = Buffer.allocUnsafe(bytes.length * 4)
  let at = 0
  for (const byte of bytes) {
    if (byte >= 0x20 && byte < 0x7f) out[at++] = byte
    else at = out.writeUInt32BE(ESCAPE_START | (HEX_DIGITS[byte >> 4] << 8) | HEX_DIGITS[byte & 15], at)
  }
  return out.toString('latin1', 0, at)
}
