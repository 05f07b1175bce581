import type { Bytes } from '../../index.ts'
import { JsonScanner, parsePath } from './json.ts'
import type { LineOptions } from './lines.ts'
import { MAX_LINE_BYTES, type Reader, type RecordSink, rejectIfBad, type Sequel } from './reader.ts'

/** One record of exactly the input's bytes. */
export class WholeReader implements Reader {
  line = 1
  readonly adviceIfEndless = 'Split it, or leave out --whole to send its lines.'
  readonly #options: LineOptions
  readonly #sink: RecordSink

  constructor(options: LineOptions, sink: RecordSink) {
    this.#options = options
    this.#sink = sink
  }

  *read(bytes: Buffer, sequel: Sequel): Generator<void, number> {
    if (sequel !== 'end' || bytes.length > MAX_LINE_BYTES) return 0
    const value = bytes.length === 0 && this.#options.emptyIsNull ? null : bytes
    let hasRoom = true
    try {
      hasRoom = this.#sink.put(this.line, this.#keyOf(bytes), value)
    } catch (error) {
      rejectIfBad(this.#sink, this.line, error)
    }
    this.line++
    if (!hasRoom) yield
    return bytes.length
  }

  #keyOf(bytes: Buffer): Bytes {
    const { keyField } = this.#options
    if (keyField === undefined) return null
    const json = new JsonScanner(parsePath(keyField))
    json.scan(bytes, 0, bytes.length)
    return json.field()
  }
}
