// Tells JSON that is laid out over many lines from input that has a record on each line.
import { isSpace } from './json.ts'
import { JsonSplitter } from './json-splitter.ts'
import { InputError, LINE_FEED, MAX_LINE_BYTES, type Reader, type Sequel } from './reader.ts'

/** What is known of an input before it is read: nothing, that it is JSON, or also that its name ends in `.json`. */
export type Expectation = 'anything' | 'json' | 'json-file'

type Layout = 'lines' | 'document'

/** Holds the start of an input until it shows which reader it needs, and then stands for that one. */
export class LayoutReader implements Reader {
  readonly #expected: Expectation
  readonly #create: (layout: Layout) => Reader
  readonly #trial = new JsonSplitter()
  #chosen: Reader | null = null
  #start = 0
  #searchedBytes = 0
  /** The end of the first line that is not blank, once it has come. */
  #lineEnd = -1

  constructor(expected: Expectation, create: (layout: Layout) => Reader) {
    this.#expected = expected
    this.#create = create
  }

  get line(): number {
    return this.#chosen?.line ?? 1
  }

  get countsRecords(): boolean | undefined {
    return this.#chosen?.countsRecords
  }

  get lastByte(): number | undefined {
    return this.#chosen?.lastByte
  }

  get adviceIfEndless(): string {
    return this.#chosen?.adviceIfEndless ?? 'Give its --format.'
  }

  *read(bytes: Buffer, sequel: Sequel): Generator<void, number> {
    if (this.#chosen === null) {
      const layout = sequel === 'stop' ? null : this.#choose(bytes, sequel === 'end' || bytes.length > MAX_LINE_BYTES)
      if (layout === null) return 0
      this.#chosen = this.#create(layout)
    }
    return yield* this.#chosen.read(bytes, sequel)
  }

  /** `null` asks for more bytes. A whole line of JSON in a pipe is never kept waiting. */
  #choose(bytes: Buffer, isAll: boolean): Layout | null {
    this.#start = afterSpaces(bytes, this.#start)
    if (this.#start === bytes.length) return isAll ? 'lines' : null
    if (bytes[this.#start] !== 0x5b && bytes[this.#start] !== 0x7b) return 'lines'
    if (this.#lineEnd === -1) {
      const lineFeed = bytes.indexOf(LINE_FEED, Math.max(this.#start, this.#searchedBytes))
      this.#searchedBytes = bytes.length
      if (lineFeed === -1 && !isAll) return null
      // Too long to be a record, so it can only be of use in pieces.
      if ((lineFeed === -1 ? bytes.length : lineFeed) > MAX_LINE_BYTES) return 'document'
      this.#searchedBytes = this.#lineEnd = lineFeed + 1 || bytes.length
      const layout = this.#chooseByFirstLine(bytes.subarray(0, this.#lineEnd))
      if (layout !== null) return layout
    }
    if (this.#expected === 'json-file') {
      // The first line is a list of records if it is the only line, and otherwise a record like the others.
      this.#searchedBytes = afterSpaces(bytes, this.#searchedBytes)
      if (this.#searchedBytes < bytes.length) return 'lines'
      return isAll ? 'document' : null
    }
    // A line of a log may open with a bracket too. It takes a whole record, or a whole value, to show JSON.
    const isSound = this.#try(bytes.subarray(this.#trial.fedBytes))
    if (this.#trial.spans.length > 0 || !this.#trial.isOpen) return 'document'
    if (isSound && bytes.length > MAX_LINE_BYTES) return 'document'
    return isSound && !isAll ? null : 'lines'
  }

  #chooseByFirstLine(line: Buffer): Layout | null {
    const isSound = this.#try(line)
    const spans = this.#trial.spans.splice(0)
    // In a list, the document's reader names a fault better, and sends the records before it.
    if (!isSound) return this.#expected === 'json-file' && spans.length > 0 && this.#trial.isOpen ? 'document' : 'lines'
    if (this.#trial.isOpen) return this.#expected === 'anything' ? null : 'document'
    const isOneRecord = spans.length === 1 && spans[0].start === this.#start
    return this.#expected === 'json-file' && !isOneRecord ? null : 'lines'
  }

  #try(bytes: Buffer): boolean {
    try {
      this.#trial.write(bytes)
      return true
    } catch (error) {
      if (error instanceof InputError) return false
      throw error
    }
  }
}

function afterSpaces(bytes: Buffer, start: number): number {
  let at = start
  while (at < bytes.length && isSpace(bytes[at])) at++
  return at
}
