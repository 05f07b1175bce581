/** Collects a stream's chunks and cuts them into length-prefixed frames. */
export class FrameQueue {
  sizeBytes = 0
  #chunks: Buffer[] = []

  /** Keeps `chunk`, which must not change afterwards. */
  push(chunk: Buffer): void {
    this.#chunks.push(chunk)
    this.sizeBytes += chunk.length
  }

  /** The length that the next frame declares, once its prefix is here. */
  nextLength(): number | undefined {
    return this.sizeBytes < 4 ? undefined : this.#front(4).readInt32BE(0)
  }

  /** The next frame without its prefix, once all of it is here. */
  take(length: number): Buffer | undefined {
    const end = 4 + length
    if (this.sizeBytes < end) return undefined
    const front = this.#front(end)
    if (front.length === end) this.#chunks.shift()
    else this.#chunks[0] = front.subarray(end)
    this.sizeBytes -= end
    return front.subarray(4, end)
  }

  clear(): void {
    this.#chunks = []
    this.sizeBytes = 0
  }

  /** The first chunk, joined with as many others as it takes to hold `count` bytes. */
  #front(count: number): Buffer {
    let joined = 0
    for (let size = 0; size < count; joined++) size += this.#chunks[joined].length
    if (joined > 1) this.#chunks.unshift(Buffer.concat(this.#chunks.splice(0, joined)))
    return this.#chunks[0]
  }
}
