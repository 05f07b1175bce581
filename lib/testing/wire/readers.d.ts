// Neither package ships types. These cover what the cluster calls.

declare module 'lz4js' {
  export function decompressBlock(from: Uint8Array, to: Uint8Array, start: number, length: number, at: number): number
}

declare module 'lz4js/xxh32.js' {
  export function hash(seed: number, bytes: Uint8Array, start: number, length: number): number
}

declare module 'snappyjs' {
  export function uncompress(block: Uint8Array, maxLength: number): Uint8Array
}
