import { type ParsedTokenInfo, Tokenizer, TokenParser, TokenType } from '@streamparser/json'
import { messageOf } from '../../api/errors.ts'
import { MAX_DEPTH, TOO_DEEP } from './json.ts'
import { InputError, LINE_FEED, NOT_UTF8 } from './reader.ts'

/** Where one record is, in bytes from the start of the input. Spaces may follow it before `end`. */
export interface Span {
  readonly start: number
  readonly end: number
}

/**
 * Finds the records in a run of JSON values: the elements of an array, the features of a GeoJSON collection, and any
 * other value whole. It gives their places and not their values, so no number is ever rounded.
 */
export class JsonSplitter {
  /** The records found so far. The caller empties it. */
  readonly spans: Span[] = []
  readonly #tokenizer = new Tokenizer()
  // With no path selected, it checks the grammar and keeps no value.
  readonly #grammar = new TokenParser({ paths: [], keepStack: false, separator: '' })
  #fileLine = 1
  #fedBytes = 0
  #lastTokenAt = 0
  #depth = 0
  /** The start of the outermost value, for as long as it may be a record itself. */
  #valueStart = -1
  /** The depth at which values are elements or features, or -1 outside such a list. */
  #listDepth = -1
  #elementStart = -1
  /** By depth, the name of the member that is being read. */
  readonly #names: unknown[] = []
  #previous: ParsedTokenInfo['value'] = null
  #followsColon = false
  /** The `type` member of the outermost object, and that of the current feature. */
  #valueType: unknown
  #featureType: unknown
  #hasEmptyFeatures = false

  constructor() {
    this.#grammar.onValue = () => {}
    this.#tokenizer.onToken = (token) => this.#take(token)
  }

  /** Whether it is inside an array or an object. */
  get isOpen(): boolean {
    return this.#depth > 0
  }

  get fedBytes(): number {
    return this.#fedBytes
  }

  /** No later span starts before this. */
  get neededFrom(): number {
    if (this.#valueStart !== -1) return this.#valueStart
    return this.#elementStart === -1 ? this.#lastTokenAt : this.#elementStart
  }

  /** Throws an `InputError` at the first fault. The spans before it are sound. */
  write(bytes: Buffer): void {
    try {
      // A line at a time, so that a fault has its line.
      for (let at = 0; at < bytes.length; ) {
        const end = bytes.indexOf(LINE_FEED, at) + 1
        this.#tokenizer.write(bytes.subarray(at, end || bytes.length))
        if (end > 0) this.#fileLine++
        at = end || bytes.length
      }
    } catch (error) {
      if (error instanceof InputError) throw error
      if (error instanceof TypeError) throw new InputError(NOT_UTF8)
      const found = /^Unexpected (?:\w+ \((.{1,40}?)\) in state|("[!-~]") at)/.exec(messageOf(error))
      throw new InputError(
        `It is not JSON: line ${this.#fileLine} has ${found?.[1] ?? found?.[2] ?? 'something'} out of place. ` +
          'Correct it, or use --format lines to send each line as it is.',
      )
    }
    this.#fedBytes += bytes.length
  }

  end(): void {
    try {
      this.#tokenizer.end()
      if (this.isOpen) throw new RangeError()
    } catch {
      throw new InputError('It is not JSON: the input ends in the middle of a value. Get a whole copy.')
    }
    this.#endValue(this.#fedBytes)
  }

  #take(info: ParsedTokenInfo): void {
    const { token, value, offset } = info
    this.#grammar.write(info)
    // A number or a string has no token of its own to end it.
    if (this.#depth === 0) this.#endValue(offset)
    else if (this.#depth === this.#listDepth) this.#endElement(offset)

    if (token === TokenType.RIGHT_BRACE || token === TokenType.RIGHT_BRACKET) this.#close(offset + 1)
    else if (token === TokenType.COLON) this.#names[this.#depth] = this.#previous
    else if (token !== TokenType.COMMA) this.#begin(info)
    this.#followsColon = token === TokenType.COLON
    this.#previous = value
    this.#lastTokenAt = offset
  }

  #begin({ token, value, offset }: ParsedTokenInfo): void {
    const depth = this.#depth
    const name = this.#followsColon ? this.#names[depth] : undefined
    const isArray = token === TokenType.LEFT_BRACKET
    if (depth === this.#listDepth) {
      this.#elementStart = offset
      this.#featureType = undefined
    } else if (depth === 0) {
      this.#valueType = undefined
      this.#hasEmptyFeatures = false
      if (isArray) this.#listDepth = 1
      else this.#valueStart = offset
    } else if (name === 'type' && depth === 1) this.#valueType = value
    else if (name === 'type' && depth === 3) this.#featureType = value
    else if (name === 'features' && depth === 1 && isArray) this.#beginFeatures()
    if ((isArray || token === TokenType.LEFT_BRACE) && ++this.#depth > MAX_DEPTH) throw new InputError(TOO_DEEP)
  }

  #beginFeatures(): void {
    if (this.#valueType === 'FeatureCollection') this.#valueStart = -1
    else if (this.#valueType !== undefined) return
    this.#listDepth = 2
    this.#hasEmptyFeatures = true
  }

  #close(end: number): void {
    if (this.#depth-- === this.#listDepth) this.#listDepth = -1
    else if (this.#depth === this.#listDepth) this.#endElement(end)
    if (this.#depth === 0) this.#endValue(end)
  }

  #endElement(end: number): void {
    const start = this.#elementStart
    if (start === -1) return
    this.#elementStart = -1
    this.#hasEmptyFeatures = false
    // With sorted names a collection's type comes after its features, so the first of them has to show what they are.
    if (this.#valueStart !== -1 && this.#featureType !== 'Feature') this.#listDepth = -1
    else {
      this.#valueStart = -1
      this.spans.push({ start, end })
    }
  }

  #endValue(end: number): void {
    const isEmptyCollection = this.#hasEmptyFeatures && this.#valueType === 'FeatureCollection'
    if (this.#valueStart !== -1 && !isEmptyCollection) this.spans.push({ start: this.#valueStart, end })
    this.#valueStart = -1
  }
}
