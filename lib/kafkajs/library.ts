// What Millrace uses of kafkajs itself, where the program has installed it.

import { compressToFrame } from '../../protocol/codecs/frames.ts'
import { decompressUpTo, isCodecAvailable } from '../../protocol/codecs/index.ts'
import { zlibCompress } from '../../protocol/codecs/zlib.ts'
import { kernelFor } from '../../protocol/kernels/index.ts'
import { MAX_DECOMPRESSED_BYTES } from '../../protocol/stored-records.ts'
import { CompressionTypes } from './compression.ts'
import { type ErrorClass, pairErrorClasses } from './error-twins.ts'
import * as errors from './errors.ts'
import type { Logger } from './logger.ts'
import type { KafkaConfig, Producer, ProducerConfig } from './types.ts'

export interface Client {
  producer: MakeProducer
  consumer(config: unknown): unknown
  admin(config: unknown): unknown
  logger(): Logger
}

/** Tracing libraries wrap a method with shimmer, which keeps the original on the wrapper. */
export type MakeProducer = ((this: Client, config?: ProducerConfig) => Producer) & { __original?: MakeProducer }

export interface Library {
  Kafka: { new (config: KafkaConfig): Client; prototype: Client }
  CompressionCodecs: Record<number, () => unknown>
}

const ADDED_CODECS = [
  ['snappy', CompressionTypes.Snappy],
  ['lz4', CompressionTypes.LZ4],
  ['zstd', CompressionTypes.ZSTD],
] as const

/** Makes our errors instances of its classes, and gives its consumers the codecs that they lack. */
export function joinLibrary(library: Library): void {
  pairErrorClasses(errors, library as unknown as Record<string, ErrorClass | undefined>)
  for (const [name, type] of ADDED_CODECS) {
    if (hasCodec(library, type) || (name === 'zstd' && !isCodecAvailable(name))) continue
    const codec = {
      compress: async ({ buffer }: { buffer: Buffer }) =>
        name === 'zstd'
          ? zlibCompress(name, undefined, buffer)
          : Buffer.from(compressToFrame(kernelFor(buffer), name, buffer, 0, buffer.length)),
      decompress: async (bytes: Buffer) => decompressUpTo(name, bytes, MAX_DECOMPRESSED_BYTES),
    }
    library.CompressionCodecs[type] = () => codec
  }
}

/** kafkajs's placeholders throw. A codec that the program has registered stays. */
function hasCodec({ CompressionCodecs }: Library, type: number): boolean {
  try {
    return Boolean(CompressionCodecs[type]())
  } catch {
    return false
  }
}

/**
 * Shows `producer` to whatever has wrapped kafkajs's `producer()`, as if that had made it. A wrapper holds the original
 * in a closure, where it cannot be replaced. But it calls it through `apply` or `call`, so those are lent for a moment.
 */
export function throughWrappers(
  method: MakeProducer,
  client: Client,
  config: ProducerConfig,
  producer: Producer,
): Producer {
  let original = method
  while (original.__original !== undefined) original = original.__original
  if (original === method) return producer
  let wasTaken = false
  const give = (): Producer => {
    wasTaken = true
    return producer
  }
  Object.assign(original, { apply: give, call: give })
  try {
    const wrapped = method.call(client, config)
    return wasTaken ? wrapped : producer
  } finally {
    for (const name of ['apply', 'call']) Reflect.deleteProperty(original, name)
  }
}
