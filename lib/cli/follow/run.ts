import { type Mark, readSample, SAMPLE_BYTES, sampleOf } from './mark.ts'
import type { OpenFile } from './rotation.ts'

/** Whole lines that were read together, and the place after each. The bytes are valid until the next run is read. */
export class Run {
  readonly bytes: Buffer
  readonly path: string
  /** The bytes are only the end of one line, which is too long to be a record. */
  readonly isTooLong: boolean
  readonly #fd: number
  readonly #from: number
  readonly #delimiter: string
  /** One character for each byte. A string is searched without the call into the runtime that a Buffer needs. */
  readonly #text: string
  #mark: Mark
  #passed = { lines: 0, bytes: 0 }

  /** `bytes` begin at `from` in the file, which is `mark`'s offset unless a line is too long. */
  constructor({ path, fd }: OpenFile, mark: Mark, from: number, bytes: Buffer, delimiter: Buffer) {
    this.bytes = bytes
    this.path = path
    this.isTooLong = from > mark.offset
    this.#fd = fd
    this.#from = from
    this.#delimiter = delimiter.toString('latin1')
    this.#text = bytes.toString('latin1')
    this.#mark = mark
  }

  /** The place after this many of its lines, or after all. The count must not go back. */
  markAfter(lines = Number.POSITIVE_INFINITY): Mark {
    const { bytes } = this
    const passed = this.#passed
    const { inode, bornNs, head, line } = this.#mark
    const linesBefore = passed.lines
    let start = passed.bytes
    for (; passed.lines < lines && passed.bytes < bytes.length; passed.lines++) {
      start = passed.bytes
      const at = this.#text.indexOf(this.#delimiter, start)
      passed.bytes = at === -1 ? bytes.length : at + this.#delimiter.length
    }
    if (passed.lines === linesBefore) return this.#mark
    const offset = this.#from + passed.bytes
    const headBytes = Math.min(offset, SAMPLE_BYTES)
    const readHead = () => (this.#from === 0 ? sampleOf(bytes, 0, headBytes) : readSample(this.#fd, 0, headBytes))
    this.#mark = {
      inode,
      bornNs,
      head: head.bytes === headBytes ? head : readHead(),
      offset,
      line: line + passed.lines - linesBefore,
      tail: sampleOf(bytes, Math.max(start, passed.bytes - SAMPLE_BYTES), passed.bytes),
    }
    return this.#mark
  }
}
