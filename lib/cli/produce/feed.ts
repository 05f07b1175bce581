import { statSync } from 'node:fs'
import type { Bytes } from '../../index.ts'
import { createReader, type InputOptions, readRecords } from '../input/index.ts'
import { type Extras, InputError, type Reader, type RecordSink } from '../input/reader.ts'
import { readChunks, STANDARD_INPUT } from '../input/source.ts'
import { type Io, unlessAborted } from '../io.ts'
import type { Terminal } from '../terminal.ts'
import type { Account, Destination } from './destination.ts'

/** So many skipped lines are named. The rest are counted. */
export const MAX_NAMED_SKIPS = 100

export interface Plan {
  readonly inputs: readonly { readonly path: string; readonly options: InputOptions }[]
  /** Of the first input. */
  readonly fromLine: number
  readonly maxRecords: number
  /** For records whose input gives none. */
  readonly key: Bytes
  readonly skipsBadLines: boolean
}

export interface Place {
  readonly file: string
  readonly line: number
  /** Set where `line` counts the records of a JSON document. */
  readonly unit?: 'record'
}

/** One or more places in one file. */
export function describePlace(...places: Place[]): string {
  const file = places[0].file === STANDARD_INPUT ? 'standard input' : places[0].file
  return `${file}, ${places[0].unit ?? 'line'}${places.length === 1 ? '' : 's'} ${places.map(({ line }) => line).join(', ')}`
}

/** Reads the inputs in turn into a destination, and remembers where each position was. */
export class Feed implements RecordSink {
  /** The first position that was not read, unless all were. */
  unreadPosition: number | null = null
  /** What is wrong at that position, if anything. */
  fault: InputError | null = null
  /** How many bad lines were skipped, and the positions of the first. */
  readonly skipped = { count: 0, positions: [] as number[] }
  readonly #plan: Plan
  readonly #destination: Destination
  readonly #account: Account
  readonly #terminal: Terminal
  /** For each input begun, the position before its first line. */
  readonly #bases: number[] = []
  /** For each input that is finished, whether its positions count records. */
  readonly #countsRecords: boolean[] = []
  #reader: Reader | undefined
  #base = 0

  constructor(plan: Plan, destination: Destination, account: Account, terminal: Terminal) {
    this.#plan = plan
    this.#destination = destination
    this.#account = account
    this.#terminal = terminal
  }

  /** Ends at the end of the inputs, or early for bad input, a failed record, Ctrl-C or `maxRecords`. */
  async run(io: Io): Promise<void> {
    const account = this.#account
    const { inputs, fromLine, maxRecords } = this.#plan
    const stop = AbortSignal.any([io.interrupted, account.halt.signal])
    const mustLeave = (): boolean => account.halt.signal.aborted || account.accepted >= maxRecords
    for (const [index, { path, options }] of inputs.entries()) {
      this.#bases.push(this.#base)
      const firstLine = index === 0 ? fromLine : 1
      const reader = createReader(options, this, firstLine)
      this.#reader = reader
      try {
        // After Ctrl-C the lines already taken from a pipe are still sent, as they cannot be read again.
        for await (const _pause of readRecords(readChunks(path, io.stdin, stop), options, reader, stop)) {
          if (!mustLeave()) await unlessAborted(stop, this.#destination.drained())
          if (mustLeave() || (stop.aborted && canReadAgain(path))) break
        }
      } catch (error) {
        if (!(error instanceof InputError)) throw error
        this.fault = error
      }
      if (this.fault !== null || stop.aborted || mustLeave()) {
        this.unreadPosition = this.#base + (this.fault === null ? Math.max(reader.line, firstLine) : reader.line)
        return
      }
      if (reader.line < firstLine)
        this.warn(
          firstLine,
          `The input ends before it, after ${reader.countsRecords ? 'record' : 'line'} ${reader.line - 1}.`,
        )
      this.#countsRecords.push(reader.countsRecords === true)
      this.#base += reader.line
    }
  }

  put(line: number, key: Bytes, value: Bytes, extras?: Extras): boolean {
    const account = this.#account
    account.accepted++
    account.acceptedBytes += sizeOf(key) + sizeOf(value)
    const hasRoom = this.#destination.put(this.#base + line, key ?? this.#plan.key, value, extras)
    return hasRoom && account.accepted < this.#plan.maxRecords
  }

  warn(line: number, message: string): void {
    this.#terminal.note(`${describePlace(this.placeOf(this.#base + line))}: ${message}`)
  }

  reject(line: number, error: InputError): void {
    if (!this.#plan.skipsBadLines) throw error
    if (++this.skipped.count > MAX_NAMED_SKIPS) return
    this.skipped.positions.push(this.#base + line)
    const sequel = this.skipped.count === MAX_NAMED_SKIPS ? ' From here on they are only counted.' : ''
    this.warn(line, `Skipped. ${error.reason}${sequel}`)
  }

  placeOf(position: number): Place {
    const index = this.#bases.findLastIndex((base) => base < position)
    const place = { file: this.#plan.inputs[index].path, line: position - this.#bases[index] }
    return (this.#countsRecords[index] ?? this.#reader?.countsRecords) ? { ...place, unit: 'record' } : place
  }
}

function canReadAgain(path: string): boolean {
  return path !== STANDARD_INPUT && statSync(path, { throwIfNoEntry: false })?.isFile() === true
}

export function sizeOf(bytes: Bytes): number {
  return typeof bytes === 'string' ? Buffer.byteLength(bytes) : (bytes?.length ?? 0)
}
