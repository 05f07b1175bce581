// A small file that is overwritten in place and survives a torn write. docs/spool-format.md describes the format.
import { crc32c } from '../../../protocol/kernels/index.ts'
import { type Files, readAt } from './files.ts'
import { decodeHeader, encodeHeader } from './header.ts'

/** The generation and the body's length. */
const PREFIX_BYTES = 12

/** The content of the newer sound half. */
export interface Twin {
  readonly topic: string
  readonly generation: number
  readonly body: Buffer
}

/** `'damaged'` if the file is there and neither half is sound. */
export async function readTwin(files: Files, path: string, halfBytes: number): Promise<Twin | 'damaged' | null> {
  const content = await files.readIfPresent(path, (file) => readAt(file, 0, 2 * halfBytes))
  if (content === null) return null
  const halves = [0, halfBytes].flatMap((at) => decodeHalf(content.subarray(at, at + halfBytes), path) ?? [])
  return halves.sort((one, other) => other.generation - one.generation)[0] ?? 'damaged'
}

function decodeHalf(half: Buffer, path: string): Twin | null {
  const header = decodeHeader(half, path)
  if (header === null || header.bytes + PREFIX_BYTES > half.length) return null
  const start = header.bytes + PREFIX_BYTES
  const end = start + half.readUInt32BE(start - 4)
  if (end + 4 > half.length || half.readUInt32BE(end) !== crc32c(half, 0, end)) return null
  const generation = Number(half.readBigUInt64BE(header.bytes))
  return { topic: header.topic, generation, body: half.subarray(start, end) }
}

/** Writes the halves in turn, so the last synced one is never at risk. Once the file is made, a full disk cannot stop it. */
export class TwinFile {
  readonly path: string
  readonly #files: Files
  readonly #topic: string
  readonly #halfBytes: number
  #generation: number
  #identity: string | null

  /** `generation` is that of the half that was read, or `null` if none was. */
  constructor(files: Files, path: string, topic: string, halfBytes: number, generation: number | null) {
    this.path = path
    this.#files = files
    this.#topic = topic
    this.#halfBytes = halfBytes
    this.#generation = generation ?? 0
    this.#identity = generation === null ? null : files.identityOf(path)
  }

  get isInPlace(): boolean {
    return this.#files.isInPlace(this.path, this.#identity)
  }

  /** Resolves once the body is synced. Calls must not overlap. After a failure, the next goes to the same half. */
  async write(body: Buffer): Promise<void> {
    const files = this.#files
    const generation = this.#generation + 1
    const half = this.#encode(generation, body)
    if (this.isInPlace) {
      await files.use(this.path, 'r+', async (file) => {
        await files.writeAt(file, (generation % 2) * this.#halfBytes, [half])
        await file.datasync()
      })
    } else {
      const padded = Buffer.concat([half], this.#halfBytes)
      await files.replace(this.path, [padded, padded])
      this.#identity = files.identityOf(this.path)
    }
    this.#generation = generation
  }

  #encode(generation: number, body: Buffer): Buffer {
    const header = encodeHeader(this.#topic)
    const half = Buffer.concat([header, Buffer.alloc(PREFIX_BYTES), body, Buffer.alloc(4)])
    half.writeBigUInt64BE(BigInt(generation), header.length)
    half.writeUInt32BE(body.length, header.length + 8)
    half.writeUInt32BE(crc32c(half, 0, half.length - 4), half.length - 4)
    return half
  }
}
