const LENGTH_BYTES = 4
const MAX_FRAME_BYTES = 256 * 2 ** 20
/** How far a read may go past the current frame. Those bytes get moved, so it is small. */
const READ_AHEAD_BYTES = 16 * 1024

/** Gathers frames in one reused buffer that the socket reads straight into, so that almost no byte is copied. */
export class FrameBuffer {
  #bytes = Buffer.allocUnsafe(2 * READ_AHEAD_BYTES)
  #filled = 0

  /** Where the next read goes. */
  room(): Buffer {
    const frameEnd = this.#filled < LENGTH_BYTES ? LENGTH_BYTES : this.#frameEnd(0)
    const end = frameEnd + READ_AHEAD_BYTES
    if (end > this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes.subarray(0, this.#filled)], 2 * end)
    return this.#bytes.subarray(this.#filled, end)
  }

  /** Takes in `count` bytes read into `room()`. A frame is valid only during its call. */
  advance(count: number, onFrame: (frame: Buffer) => void): void {
    this.#filled += count
    let start = 0
    while (this.#filled - start >= LENGTH_BYTES) {
      const end = this.#frameEnd(start)
      if (end > this.#filled) break
      onFrame(this.#bytes.subarray(start + LENGTH_BYTES, end))
      start = end
    }
    if (start === 0) return
    this.#bytes.copyWithin(0, start, this.#filled)
    this.#filled -= start
  }

  #frameEnd(start: number): number {
    const length = this.#bytes.readUInt32BE(start)
    if (length > MAX_FRAME_BYTES) throw new Error(`A request of ${length} bytes is over the sink's limit`)
    return start + LENGTH_BYTES + length
  }
}
