import { RecordFields, writeUtf8 } from '../../../protocol/record.ts'
import { varintSize, writeVarint } from '../../../protocol/varint.ts'
import {
  checkAttached,
  headerEntries,
  isBytes,
  plainBytes,
  toBuffer,
  tooLargeForOption,
  wrongHeaderName,
  wrongHeaderValue,
  wrongValue,
} from '../../config/record-checks.ts'
import { HeaderMemory } from './header-memory.ts'

const SCRATCH_BYTES = 4096
/** Up to this length a loop over the characters beats a call into the runtime. */
const LOOP_CHARS = 40
/** A UTF-16 code unit takes at most this many bytes in UTF-8. */
const MAX_BYTES_PER_CHAR = 3
const MAX_VARINT_BYTES = 5

/**
 * Checks a record's key, value and headers, and lays them out in `fields` before any batch is touched.
 *
 * Reading headers can run the user's getters and iterators, which may send records through this same stager. So all is
 * read first, and only then encoded.
 */
export class RecordStager {
  readonly fields = new RecordFields()
  readonly #maxRecordBytes: number
  readonly #keyScratch = Buffer.allocUnsafeSlow(SCRATCH_BYTES)
  readonly #memory = new HeaderMemory(SCRATCH_BYTES)
  /** The scratch, or a larger buffer for this record alone. */
  #headers = this.#memory.scratch
  /** While values are ASCII their length is their size, and measuring them would double the cost of a record. */
  #expectsAscii = true
  /** The names and values of the headers that were read, in turn. A getter's own record stacks its headers on top. */
  readonly #pairs: unknown[] = []
  #pairsEnd = 0

  constructor(maxRecordBytes: number) {
    this.#maxRecordBytes = maxRecordBytes
  }

  stage(key: unknown, value: unknown, headers: unknown): void {
    const fields = this.fields
    const bytes = typeof value === 'string' ? null : plainBytes(value)
    if (typeof key === 'object' && key !== null) key = plainBytes(key) ?? key
    if (headers === undefined || headers === null) {
      fields.headers = null
      fields.headerBytes = 0
      fields.headerCount = 0
    } else this.#stageHeaders(headers)

    if (key === undefined || key === null) {
      fields.key = null
      fields.keyBytes = -1
    } else this.#stageKey(key)

    if (typeof value === 'string') {
      fields.value = value
      fields.valueBytes = value.length
      if (!this.#expectsAscii) this.#measure(value)
    } else if (bytes !== null) {
      fields.value = bytes
      fields.valueBytes = bytes.length
      if (fields.valueBytes === 0) checkAttached("The record's value", bytes)
    } else if (value === null) {
      fields.value = null
      fields.valueBytes = -1
    } else throw wrongValue(value)
  }

  /** Replaces the guess at a string value's size with the truth. */
  measureValue(): void {
    if (this.#expectsAscii && typeof this.fields.value === 'string') this.#measure(this.fields.value)
  }

  /** Lets go of the caller's last record. */
  clear(): void {
    this.stage(null, null, null)
    this.#memory.forget()
    if (this.#pairs.length > 0) this.#pairs.length = 0
  }

  #measure(value: string): void {
    this.fields.valueBytes = Buffer.byteLength(value)
    this.#expectsAscii = this.fields.valueBytes === value.length
  }

  #stageKey(key: unknown): void {
    const fields = this.fields
    if (typeof key === 'string' && key.length * MAX_BYTES_PER_CHAR <= SCRATCH_BYTES) {
      const scratch = this.#keyScratch
      fields.key = scratch
      fields.keyBytes = copyAscii(key, scratch, 0) ? key.length : writeUtf8(scratch, key, 0, SCRATCH_BYTES)
      return
    }
    fields.key = isBytes(key) ? key : (toBuffer('key', key) as Buffer)
    fields.keyBytes = fields.key.length
    if (fields.keyBytes === 0) checkAttached("The record's key", fields.key)
  }

  #stageHeaders(headers: unknown): void {
    const start = this.#pairsEnd
    try {
      this.#readHeaders(headers)
      this.#encodeHeaders(start, this.#pairsEnd)
    } finally {
      this.#pairsEnd = start
    }
  }

  #readHeaders(headers: unknown): void {
    if ((headers as object).constructor === Object) {
      // `for…in` makes no array. V8 answers this form of the own-property test from the loop's cache.
      for (const name in headers as object) {
        // biome-ignore lint/suspicious/noPrototypeBuiltins: Object.hasOwn is a real call here
        if (Object.prototype.hasOwnProperty.call(headers, name)) {
          this.#readHeader(name, (headers as Record<string, unknown>)[name])
        }
      }
    } else {
      for (const [name, value] of headerEntries(headers)) {
        if (typeof name !== 'string') throw wrongHeaderName(name)
        this.#readHeader(name, value)
      }
    }
  }

  #readHeader(name: string, value: unknown): void {
    if (typeof value === 'string') this.#keepPair(name, value)
    else if (Array.isArray(value)) for (const each of value) this.#readValue(name, each)
    else this.#readValue(name, value)
  }

  #readValue(name: string, value: unknown): void {
    if (value === undefined) return
    if (typeof value === 'string' || value === null || isBytes(value)) this.#keepPair(name, plainBytes(value) ?? value)
    else throw wrongHeaderValue(name, value)
  }

  #keepPair(name: string, value: unknown): void {
    const at = this.#pairsEnd
    this.#pairs[at] = name
    this.#pairs[at + 1] = value
    this.#pairsEnd = at + 2
  }

  #encodeHeaders(start: number, end: number): void {
    const { fields } = this
    const memory = this.#memory
    memory.begin()
    this.#headers = memory.scratch
    fields.headerBytes = 0
    fields.headerCount = (end - start) >> 1
    for (let index = start; index < end; index++) {
      const part = this.#pairs[index] as string | Uint8Array | null
      if (typeof part === 'string') this.#putText(part)
      else if (part === null) this.#putLength(-1)
      else {
        const at = this.#putLength(part.length)
        if (part.length > 0) this.#headers.set(part, at)
        else checkAttached("A header's value", part)
      }
    }
    fields.headers = this.#headers === memory.scratch ? memory.keep(fields.headerBytes) : this.#headers
  }

  #putText(text: string): void {
    const fields = this.fields
    const start = fields.headerBytes
    const end = this.#memory.recall(text, start)
    if (end !== -1 && this.#headers === this.#memory.scratch) {
      fields.headerBytes = end
      return
    }
    this.#encodeText(text, start)
    this.#memory.note(text, start, fields.headerBytes)
  }

  #encodeText(text: string, start: number): void {
    const guessedAt = start + varintSize(text.length)
    if (guessedAt + text.length <= this.#headers.length && copyAscii(text, this.#headers, guessedAt)) {
      writeVarint(this.#headers, start, text.length)
      this.fields.headerBytes = guessedAt + text.length
      return
    }
    const length = Buffer.byteLength(text)
    const at = this.#putLength(length)
    if (length > 0) writeUtf8(this.#headers, text, at, length)
  }

  /** Writes a length, sets that many bytes aside, and returns where they start. */
  #putLength(length: number): number {
    const start = this.fields.headerBytes
    const neededBytes = start + MAX_VARINT_BYTES + Math.max(length, 0)
    if (neededBytes > this.#headers.length) {
      if (start + length > this.#maxRecordBytes) throw tooLargeForOption(start + length, this.#maxRecordBytes)
      this.#headers = Buffer.concat([this.#headers.subarray(0, start)], Math.max(neededBytes, start * 2))
    }
    const at = writeVarint(this.#headers, start, length)
    this.fields.headerBytes = at + Math.max(length, 0)
    return at
  }
}

/** Copies a short ASCII string. Returns false for any other, perhaps having written part of it. */
function copyAscii(text: string, target: Buffer, at: number): boolean {
  if (text.length > LOOP_CHARS) return false
  let seen = 0
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index)
    seen |= code
    target[at + index] = code
  }
  return seen < 0x80
}
