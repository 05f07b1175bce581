import { isPromise } from 'node:util/types'
import { crc32Ieee } from '../../../protocol/kernels/index.ts'
import type { RecordFields } from '../../../protocol/record.ts'
import { messageOf, ProducerError } from '../../api/errors.ts'
import type { PartitionerFunction } from '../../api/options.ts'
import { kindOf } from '../../config/option-reader.ts'
import type { Host } from '../../host.ts'
import { NO_PARTITION, type Topic } from './topic.ts'

/** A draw weighs at most this many partitions, so that its cost does not grow with the topic. */
const MAX_CANDIDATES = 64

/** Java's hash for keys, as a signed 32-bit value. */
export function murmur2(bytes: Uint8Array, length: number): number {
  const multiplier = 0x5bd1e995
  let hash = 0x9747b28c ^ length
  let at = 0
  for (; at + 4 <= length; at += 4) {
    const word = Math.imul(bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24), multiplier)
    hash = Math.imul(hash, multiplier) ^ Math.imul(word ^ (word >>> 24), multiplier)
  }
  if (at < length) {
    for (let shift = 0; at < length; shift += 8) hash ^= bytes[at++] << shift
    hash = Math.imul(hash, multiplier)
  }
  hash = Math.imul(hash ^ (hash >>> 13), multiplier)
  return hash ^ (hash >>> 15)
}

/** Sarama's hash for keys, as a signed 32-bit value. */
export function fnv1a(bytes: Uint8Array, length: number): number {
  let hash = 0x811c9dc5 | 0
  for (let at = 0; at < length; at++) hash = Math.imul(hash ^ bytes[at], 0x01000193)
  return hash
}

/**
 * The partition that a built-in partitioner gives, or `NO_PARTITION` for a record that is to stick with the other
 * keyless ones. Hashes count every partition, led or not: a key is never rerouted.
 */
export function builtInPartition(topic: Topic, { key, keyBytes }: RecordFields, host: Host): number {
  const { partitioner } = topic.settings
  const count = topic.partitions.length
  if (partitioner === 'murmur2') return key === null ? NO_PARTITION : (murmur2(key, keyBytes) & 0x7fffffff) % count
  if (partitioner === 'random') return pick(topic.available, host)
  if (partitioner === 'round-robin') {
    if (topic.roundRobinTurn >= topic.available.length) topic.roundRobinTurn = 0
    return topic.available[topic.roundRobinTurn++]
  }
  if (key === null || partitioner === 'sticky') return NO_PARTITION
  if (partitioner === 'fnv1a') return Math.abs(fnv1a(key, keyBytes)) % count
  // librdkafka takes an empty key for none.
  return keyBytes === 0 ? NO_PARTITION : crc32Ieee(key, 0, keyBytes) % count
}

export function sticksWithoutKey({ settings: { partitioner } }: Topic): boolean {
  return typeof partitioner === 'string' && partitioner !== 'round-robin' && partitioner !== 'random'
}

/** KIP-794: a partition's chance falls with the batches that wait for it, so slower brokers get less. */
export function drawStickyPartition(topic: Topic, host: Host): number {
  const { available } = topic
  const candidates =
    available.length <= MAX_CANDIDATES ? available : Array.from({ length: MAX_CANDIDATES }, () => pick(available, host))
  const depths = candidates.map((partition) => topic.depthOf(partition))
  const ceiling = Math.max(...depths) + 1
  let draw = host.random() * depths.reduce((sum, depth) => sum + ceiling - depth, 0)
  let index = 0
  for (; index < candidates.length - 1; index++) {
    draw -= ceiling - depths[index]
    if (draw < 0) break
  }
  return candidates[index]
}

/** Runs the user's partitioner and checks its answer. Throws a `ProducerError` for this record alone. */
export function customPartition(
  topic: Topic,
  choose: PartitionerFunction,
  key: Buffer | null,
  value: Buffer | null,
): number {
  const details = { outcome: 'not-written', topic: topic.name } as const
  const count = topic.partitions.length
  let partition: number
  try {
    partition = choose({ topic: topic.name, key, value }, topic.partitions)
  } catch (cause) {
    throw new ProducerError('INVALID_RECORD', `The partitioner threw: ${messageOf(cause)}`, { ...details, cause })
  }
  if (Number.isInteger(partition) && partition >= 0 && partition < count) return partition
  const answer: unknown = partition
  // The refusal says all that there is to say, and a rejection that nobody handles would end the process.
  if (isPromise(answer)) answer.catch(() => {})
  throw new ProducerError(
    Number.isInteger(partition) ? 'UNKNOWN_PARTITION' : 'INVALID_RECORD',
    `The partitioner returned ${typeof partition === 'number' ? partition : kindOf(partition)}, but topic ${topic.name} ` +
      `has ${count} partitions. Return a whole number from 0 to ${count - 1}.`,
    details,
  )
}

function pick(partitions: readonly number[], host: Host): number {
  return partitions[Math.floor(host.random() * partitions.length)]
}
