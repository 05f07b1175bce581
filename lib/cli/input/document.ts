import type { Bytes } from '../../index.ts'
import { JsonScanner, parsePath, withoutSpaces } from './json.ts'
import { JsonSplitter } from './json-splitter.ts'
import type { LineOptions } from './lines.ts'
import { InputError, type Reader, type RecordSink, rejectIfBad, type Sequel } from './reader.ts'

/**
 * One record for each element of a JSON array, feature of a GeoJSON collection, or other value, however it is laid out.
 * Many may share a line, so `line` counts records.
 */
export class DocumentReader implements Reader {
  line = 1
  readonly countsRecords = true
  readonly adviceIfEndless = "If the records are in one of its fields, pipe it through jq -c '.FIELD[]'."
  readonly #sink: RecordSink
  readonly #fromLine: number
  readonly #splitter = new JsonSplitter()
  readonly #json: JsonScanner | null
  /** Where in the input the bytes that `read` is given begin. */
  #baseBytes = 0

  constructor({ keyField }: LineOptions, sink: RecordSink, fromLine: number) {
    this.#sink = sink
    this.#fromLine = fromLine
    this.#json = keyField === undefined ? null : new JsonScanner(parsePath(keyField))
  }

  *read(bytes: Buffer, sequel: Sequel): Generator<void, number> {
    const splitter = this.#splitter
    const base = this.#baseBytes
    let fault: InputError | null = null
    try {
      splitter.write(bytes.subarray(splitter.fedBytes - base))
      if (sequel === 'end') splitter.end()
    } catch (error) {
      if (!(error instanceof InputError)) throw error
      fault = error
    }
    for (const { start, end } of splitter.spans.splice(0)) {
      const hasRoom = this.line < this.#fromLine || this.#put(withoutSpaces(bytes.subarray(start - base, end - base)))
      this.line++
      if (!hasRoom) yield
    }
    // Nothing shows where the next record starts, so a fault in the syntax cannot be skipped.
    if (fault !== null) throw fault
    this.#baseBytes = splitter.neededFrom
    return this.#baseBytes - base
  }

  #put(value: Buffer): boolean {
    let key: Bytes = null
    try {
      this.#json?.scan(value, 0, value.length)
      key = this.#json?.field() ?? null
    } catch (error) {
      rejectIfBad(this.#sink, this.line, error)
      return true
    }
    return this.#sink.put(this.line, key, value)
  }
}
