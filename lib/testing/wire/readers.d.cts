export function loadChecksum(): { buf(bytes: Uint8Array): number }
export function loadLz4(): {
  decompressBlock(from: Uint8Array, to: Uint8Array, start: number, length: number, at: number): number
}
export function loadXxh32(): { hash(seed: number, bytes: Uint8Array, start: number, length: number): number }
export function loadSnappy(): { uncompress(block: Uint8Array, maxLength: number): Uint8Array }
