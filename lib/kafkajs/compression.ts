import type { Codec } from '../index.ts'
import { KafkaJSNotImplemented } from './errors.ts'

/** The values of a call's `compression`. All are built in; zstd needs Node 22.15 or later. */
export const CompressionTypes = { None: 0, GZIP: 1, Snappy: 2, LZ4: 3, ZSTD: 4 } as const

/** One of the values of `CompressionTypes`. */
export type CompressionTypes = (typeof CompressionTypes)[keyof typeof CompressionTypes]

/** Each value as a type, as an enum has them. */
export declare namespace CompressionTypes {
  type None = 0
  type GZIP = 1
  type Snappy = 2
  type LZ4 = 3
  type ZSTD = 4
}

/** Millrace's names, by `CompressionTypes`. */
export const CODECS: readonly Codec[] = ['none', 'gzip', 'snappy', 'lz4', 'zstd']

function builtIn(): never {
  throw new KafkaJSNotImplemented('The codecs are built in, and there is no codec object to call.')
}

/** Takes codecs so that programs which register one keep running. None is ever called. */
export const CompressionCodecs: Record<1 | 2 | 3 | 4, () => unknown> = {
  1: builtIn,
  2: builtIn,
  3: builtIn,
  4: builtIn,
}
