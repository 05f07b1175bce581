import type { Bytes } from '../../index.ts'
import { quoted } from '../units.ts'
import { InputError } from './reader.ts'

export const MAX_DEPTH = 1000
export const TOO_DEEP = `Its JSON is over ${MAX_DEPTH} levels deep. Use --format lines, or --whole.`
const QUOTE = 0x22
const BACKSLASH = 0x5c
const COMMA = 0x2c
const COLON = 0x3a
const OPEN_BRACE = 0x7b
const CLOSE_BRACE = 0x7d
const OPEN_BRACKET = 0x5b
const CLOSE_BRACKET = 0x5d
const MINUS = 0x2d
const ZERO = 0x30
/** For a value that the path does not lead into. */
const OFF_PATH = -1

/** The steps of a path such as `user.emails.0`. A dot in a name is written `\.`. */
export function parsePath(path: string): string[] {
  return path.split(/(?<!\\)\./).map((step) => step.replaceAll('\\.', '.'))
}

/**
 * Checks that some bytes are one JSON value, and finds a field in it, without building the value. `JSON.parse` would
 * round a large number, and make garbage of every line.
 */
export class JsonScanner {
  readonly #steps: readonly string[]
  readonly #names: readonly Buffer[]
  #bytes: Buffer = Buffer.alloc(0)
  #start = 0
  #end = 0
  #fieldStart = -1
  #fieldEnd = -1
  /** Whether the last string read had an escape. */
  #wasEscaped = false
  #isFieldEscaped = false

  /** With no steps there is no field to find. */
  constructor(steps: readonly string[]) {
    this.#steps = steps
    this.#names = steps.map((step) => Buffer.from(step))
  }

  /** Throws an `InputError` unless `bytes` holds exactly one value between `start` and `end`. */
  scan(bytes: Buffer, start: number, end: number): void {
    this.#bytes = bytes
    this.#start = start
    this.#end = end
    this.#fieldStart = -1
    const at = this.#skipSpace(this.#value(this.#skipSpace(start), 0, this.#steps.length > 0 ? 0 : OFF_PATH))
    if (at < end) throw this.#unexpected(at, 'the end of the line')
  }

  /** The field of the value last scanned: a string's content, null for `null`, and anything else as it was written. */
  field(): Bytes {
    const bytes = this.#bytes
    const start = this.#fieldStart
    if (start === -1) {
      throw new InputError(`It has no field ${quoted(this.#steps.join('.'))} to be its key. Check --key-field.`)
    }
    if (bytes[start] === 0x6e) return null
    if (bytes[start] !== QUOTE) return bytes.subarray(start, this.#fieldEnd)
    return this.#isFieldEscaped ? this.#text(start, this.#fieldEnd) : bytes.subarray(start + 1, this.#fieldEnd - 1)
  }

  /** Each of these is given where something starts, and returns where it ends. `matched` counts the path's steps so far. */
  #value(start: number, depth: number, matched: number): number {
    const first = this.#byteAt(start)
    const inner = matched === this.#steps.length ? OFF_PATH : matched
    // As with `JSON.parse`, the last of two members with one name counts.
    if (matched !== OFF_PATH) this.#fieldStart = -1
    let end: number
    if (first === QUOTE) end = this.#string(start)
    else if (first === OPEN_BRACE) end = this.#members(start, depth, inner, CLOSE_BRACE)
    else if (first === OPEN_BRACKET) end = this.#members(start, depth, inner, CLOSE_BRACKET)
    else if (first === 0x6e) end = this.#word(start, 'null')
    else if (first === 0x74) end = this.#word(start, 'true')
    else if (first === 0x66) end = this.#word(start, 'false')
    else end = this.#number(start)
    if (matched === this.#steps.length) {
      this.#fieldStart = start
      this.#fieldEnd = end
      this.#isFieldEscaped = this.#wasEscaped
    }
    return end
  }

  #members(start: number, depth: number, matched: number, closer: number): number {
    if (depth === MAX_DEPTH) throw new InputError(TOO_DEEP)
    let at = this.#skipSpace(start + 1)
    if (this.#byteAt(at) === closer) return at + 1
    for (let index = 0; ; index++) {
      let isOnPath: boolean
      if (closer === CLOSE_BRACE) {
        if (this.#byteAt(at) !== QUOTE) throw this.#unexpected(at, 'a name in double quotes')
        const nameEnd = this.#string(at)
        isOnPath = matched !== OFF_PATH && this.#isName(at, nameEnd, matched)
        at = this.#skipSpace(nameEnd)
        if (this.#byteAt(at) !== COLON) throw this.#unexpected(at, 'a colon')
        at = this.#skipSpace(at + 1)
      } else isOnPath = matched !== OFF_PATH && this.#steps[matched] === String(index)
      at = this.#skipSpace(this.#value(at, depth + 1, isOnPath ? matched + 1 : OFF_PATH))
      const next = this.#byteAt(at)
      if (next === closer) return at + 1
      if (next !== COMMA) throw this.#unexpected(at, `a comma or ${String.fromCharCode(closer)}`)
      at = this.#skipSpace(at + 1)
    }
  }

  #isName(start: number, end: number, step: number): boolean {
    if (this.#wasEscaped) return this.#text(start, end) === this.#steps[step]
    const name = this.#names[step]
    if (name.length !== end - start - 2) return false
    for (let index = 0; index < name.length; index++) if (name[index] !== this.#bytes[start + 1 + index]) return false
    return true
  }

  #string(start: number): number {
    const bytes = this.#bytes
    const end = this.#end
    this.#wasEscaped = false
    let at = start + 1
    for (; at < end; at++) {
      const byte = bytes[at]
      if (byte > QUOTE && byte !== BACKSLASH) continue
      if (byte === QUOTE) return at + 1
      if (byte === BACKSLASH) at = this.#escape(at) - 1
      else if (byte < 0x20) break
    }
    throw this.#unexpected(at, 'a closing quote')
  }

  #escape(start: number): number {
    this.#wasEscaped = true
    const letter = String.fromCharCode(this.#byteAt(start + 1))
    if ('"\\/bfnrt'.includes(letter)) return start + 2
    if (letter !== 'u') throw this.#unexpected(start + 1, 'an escape such as \\n or \\\\')
    for (let at = start + 2; at < start + 6; at++) {
      const byte = this.#byteAt(at)
      if (!isDigit(byte) && ((byte | 0x20) < 0x61 || (byte | 0x20) > 0x66)) throw this.#unexpected(at, 'a hex digit')
    }
    return start + 6
  }

  #number(start: number): number {
    let at = this.#byteAt(start) === MINUS ? start + 1 : start
    at = this.#byteAt(at) === ZERO ? at + 1 : this.#digits(at, at === start ? 'a value' : 'a digit')
    if (this.#byteAt(at) === 0x2e) at = this.#digits(at + 1, 'a digit')
    if ((this.#byteAt(at) | 0x20) !== 0x65) return at
    const sign = this.#byteAt(at + 1)
    return this.#digits(sign === MINUS || sign === 0x2b ? at + 2 : at + 1, 'a digit')
  }

  #digits(start: number, expected: string): number {
    let at = start
    while (isDigit(this.#byteAt(at))) at++
    if (at === start) throw this.#unexpected(at, expected)
    return at
  }

  #word(start: number, word: string): number {
    for (let index = 1; index < word.length; index++) {
      if (this.#byteAt(start + index) !== word.charCodeAt(index)) throw this.#unexpected(start, 'a value')
    }
    return start + word.length
  }

  #skipSpace(start: number): number {
    for (let at = start; ; at++) {
      const byte = this.#byteAt(at)
      if (byte > 0x20 || !isSpace(byte)) return at
    }
  }

  /** 0 past the end, which nothing in JSON matches. */
  #byteAt(at: number): number {
    return at < this.#end ? this.#bytes[at] : 0
  }

  #text(start: number, end: number): string {
    return JSON.parse(this.#bytes.toString('utf8', start, end))
  }

  #unexpected(at: number, expected: string): InputError {
    if (at >= this.#end) {
      return new InputError(
        `It is not JSON: it ends where ${expected} should be. If its values take several lines, use --format json.`,
      )
    }
    const column = this.#bytes.toString('utf8', this.#start, at).length + 1
    const [found] = this.#bytes.toString('utf8', at, Math.min(at + 4, this.#end))
    const shown = /[!-~\p{L}\p{P}]/u.test(found)
      ? found
      : `U+${found.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`
    return new InputError(
      `It is not JSON: column ${column} has ${shown} where ${expected} should be. Correct it, or give its --format: lines, csv or tsv.`,
    )
  }
}

export function isSpace(byte: number): boolean {
  return byte === 0x20 || byte === 0x09 || byte === 0x0d || byte === 0x0a
}

/** A copy of sound JSON with no spaces between its tokens, and each token as it was written. */
export function withoutSpaces(json: Buffer): Buffer {
  const compact = Buffer.allocUnsafe(json.length)
  let length = 0
  let isInString = false
  for (let at = 0; at < json.length; at++) {
    const byte = json[at]
    if (isInString || !isSpace(byte)) compact[length++] = byte
    if (byte === QUOTE) isInString = !isInString
    else if (byte === BACKSLASH) compact[length++] = json[++at]
  }
  return compact.subarray(0, length)
}

function isDigit(byte: number): boolean {
  return byte >= ZERO && byte <= 0x39
}
