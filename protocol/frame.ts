import type { Api, Throttled } from './api/api.ts'
import { API_VERSIONS } from './api/api-versions.ts'
import { ProtocolError, Reader } from './reader.ts'
import { Writer } from './writer.ts'

export { ProtocolError }

const LENGTH_BYTES = 4
/** The length and the correlation id. */
const PREFIX_BYTES = 8
const DEFAULT_BODY_BYTES = 128
/** A buffer for split frames is kept for the next one up to this size. */
const KEPT_BUFFER_BYTES = 4096

/**
 * A whole request frame, as chunks for one corked write. Large record batches are among the chunks by reference;
 * a request without any is one chunk.
 */
export function encodeRequest<Request>(
  api: Api<Request, Throttled>,
  version: number,
  correlationId: number,
  clientId: string | null,
  request: Request,
): Uint8Array[] {
  if (!(version >= api.minVersion && version <= api.maxVersion)) {
    throw new RangeError(`${api.name} has no version ${version} here`)
  }
  const out = new Writer(11 + (clientId?.length ?? 0) + (api.capacityBytes?.(request) ?? DEFAULT_BODY_BYTES))
  out.int16(api.key)
  out.int16(version)
  out.int32(correlationId)
  // The client id keeps its int16 length in flexible versions too.
  out.nullableString(clientId)
  out.flexible = version >= api.firstFlexibleVersion
  out.endStruct()
  api.encode(out, version, request)
  return out.finish()
}

/**
 * Decodes a frame as a {@link FrameReader} gives it: from the correlation id on. Nothing in the result shares memory
 * with the frame. Bytes after the body are ignored, as in Java's client. Throws only a {@link ProtocolError}.
 */
export function decodeResponse<Response extends Throttled>(
  api: Api<never, Response>,
  version: number,
  frame: Uint8Array,
): Response {
  const reader = new Reader(frame)
  reader.flexible = version >= api.firstFlexibleVersion
  try {
    reader.skip(4)
    // ApiVersions never has header tags: its reply must be readable before any version is agreed.
    if (api.key !== API_VERSIONS.key) reader.endStruct()
    return api.decode(reader, version)
  } catch (error) {
    if (!(error instanceof ProtocolError)) throw error
    throw new ProtocolError(`the ${api.name} v${version} response is malformed: ${error.message}`)
  }
}

/** How a {@link FrameReader} checks and hands over frames. */
export interface FrameReaderOptions {
  /** The first value of {@link FrameReader.maxFrameBytes}. */
  maxFrameBytes: number
  /** Whether a reply with this id is due. Asked once a frame, as soon as the id has arrived. */
  expects(correlationId: number): boolean
  /** Gets each frame without its length. The bytes are valid only during the call. */
  onFrame(frame: Buffer, correlationId: number): void
}

/** Cuts a byte stream into response frames. It holds at most twice the bytes that have arrived, or 4 KiB. */
export class FrameReader {
  /** A frame that claims more is refused unread. It may be changed at any time, from `onFrame` too. */
  maxFrameBytes: number
  readonly #options: FrameReaderOptions
  /** The start of a frame that is split between reads, with its length. */
  #held: Buffer | null = null
  #heldBytes = 0
  #stopped = false

  constructor(options: FrameReaderOptions) {
    this.maxFrameBytes = options.maxFrameBytes
    this.#options = options
  }

  /**
   * Takes the first `length` bytes of `bytes`, which may be overwritten after the call. Throws a
   * {@link ProtocolError} if the peer is not speaking Kafka. After any throw, `onFrame`'s too, the reader is stopped.
   */
  feed(bytes: Uint8Array, length: number = bytes.length): void {
    const chunk = Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, length)
    try {
      let at = 0
      while (at < length && !this.#stopped) {
        const end = at + LENGTH_BYTES + (length - at >= PREFIX_BYTES ? chunk.readUInt32BE(at) : length)
        if (this.#heldBytes > 0 || end > length) {
          at = this.#gather(chunk, at, length)
          continue
        }
        this.#checkLength(chunk, at)
        this.#options.onFrame(chunk.subarray(at + LENGTH_BYTES, end), this.#checkCorrelationId(chunk, at))
        at = end
      }
    } catch (error) {
      this.stop()
      throw error
    }
  }

  /** Delivers nothing more, not even the rest of the chunk being fed. */
  stop(): void {
    this.#stopped = true
    this.#held = null
  }

  /** Copies up to the next point where something can be checked or delivered, and returns the position reached. */
  #gather(chunk: Buffer, at: number, length: number): number {
    const goal =
      this.#held === null || this.#heldBytes < LENGTH_BYTES
        ? LENGTH_BYTES
        : this.#heldBytes < PREFIX_BYTES
          ? PREFIX_BYTES
          : LENGTH_BYTES + this.#held.readUInt32BE(0)
    const end = Math.min(length, at + goal - this.#heldBytes)
    const held = this.#room(this.#heldBytes + end - at, goal)
    this.#heldBytes += chunk.copy(held, this.#heldBytes, at, end)
    if (this.#heldBytes < goal) return end
    if (goal === LENGTH_BYTES) this.#checkLength(held, 0)
    if (goal === PREFIX_BYTES) this.#checkCorrelationId(held, 0)
    if (goal === LENGTH_BYTES + held.readUInt32BE(0)) {
      this.#heldBytes = 0
      if (held.length > KEPT_BUFFER_BYTES) this.#held = null
      this.#options.onFrame(held.subarray(LENGTH_BYTES, goal), held.readInt32BE(LENGTH_BYTES))
    }
    return end
  }

  #room(neededBytes: number, goalBytes: number): Buffer {
    if (this.#held !== null && this.#held.length >= neededBytes) return this.#held
    const larger = Buffer.allocUnsafeSlow(Math.max(KEPT_BUFFER_BYTES, Math.min(goalBytes, neededBytes * 2)))
    this.#held?.copy(larger, 0, 0, this.#heldBytes)
    this.#held = larger
    return larger
  }

  #checkLength(bytes: Buffer, at: number): void {
    const length = bytes.readUInt32BE(at)
    if (length >= 4 && length <= this.maxFrameBytes) return
    throw new ProtocolError(explainLength(bytes.subarray(at, at + LENGTH_BYTES), this.maxFrameBytes))
  }

  #checkCorrelationId(bytes: Buffer, at: number): number {
    const id = bytes.readInt32BE(at + LENGTH_BYTES)
    if (this.#options.expects(id)) return id
    throw new ProtocolError(`the reply has correlation id ${id}, which is not the one due: ${NOT_KAFKA}`)
  }
}

const NOT_KAFKA = 'the peer is probably not a Kafka broker, or a proxy is garbling the stream. Check the host and port'

/** Other protocols' first four bytes read as an impossible length, and that is enough to tell them apart. */
function explainLength(start: Buffer, maxFrameBytes: number): string {
  const text = start.toString('latin1')
  if (start[0] >= 0x14 && start[0] <= 0x17 && start[1] === 3) {
    const what = start[0] === 0x15 ? 'a TLS alert' : 'a TLS record'
    return `the peer answered with ${what}, so this port expects TLS. Set the tls option, or use a plaintext port`
  }
  if (text === 'HTTP' || /^<(!do|htm)/i.test(text)) {
    return 'the peer answered in HTTP, so this is a web server, a REST proxy or a schema registry. Use the port of a Kafka listener'
  }
  if (text === 'SSH-') return 'the peer answered in SSH. Use the port of a Kafka listener'
  if (/^[ -~\r\n]+$/.test(text)) return `the peer answered with text (${JSON.stringify(text)}): ${NOT_KAFKA}`
  const length = start.readUInt32BE(0)
  const fault = length < 4 ? 'too short for a reply' : `over the limit of ${maxFrameBytes}`
  return `the reply claims a length of ${length} bytes, ${fault}: ${NOT_KAFKA}`
}
