import type { ICustomPartitioner, PartitionerArgs, PartitionMetadata } from './types.ts'

const MIXER = 0x5bd1e995
/** Topics whose turns are remembered. Forgetting them only moves each rotation's start. */
const MAX_ROTATIONS = 10_000

/**
 * Java's murmur2, or with `legacy` the hash of kafkajs 1.x. That one has two slips, on which its keys' places depend:
 * it multiplies in floating point, and it mixes a last, partial word in twice.
 */
function hashKey(bytes: Uint8Array, legacy: boolean): number {
  const mix = legacy ? (value: number) => value * MIXER : (value: number) => Math.imul(value, MIXER)
  const wordAt = (at: number): number =>
    bytes[at] | (bytes[at + 1] << 8) | (bytes[at + 2] << 16) | (bytes[at + 3] << 24)
  const wholeBytes = bytes.length & ~3
  let hash = 0x9747b28c ^ bytes.length
  for (let at = 0; at < (legacy ? bytes.length : wholeBytes); at += 4) {
    const word = mix(wordAt(at))
    hash = mix(hash) ^ mix(word ^ (word >>> 24))
  }
  if (wholeBytes < bytes.length) hash = mix(hash ^ wordAt(wholeBytes))
  hash = mix(hash ^ (hash >>> 13))
  return (hash ^ (hash >>> 15)) & 0x7fffffff
}

/** Gives each topic's partitions in turn from a random start, passing over those with no leader. */
function createRotation(): (topic: string, partitions: readonly PartitionMetadata[]) => number {
  const turns = new Map<string, number>()
  return (topic, partitions) => {
    let turn = turns.get(topic)
    if (turn === undefined && turns.size >= MAX_ROTATIONS) turns.clear()
    turn ??= Math.floor(Math.random() * partitions.length)
    // With no leader anywhere, the last step lands one further on than the last call did.
    for (let step = 0; step <= partitions.length; step++) {
      turn = (turn + 1) % partitions.length
      if (partitions[turn].leader >= 0) break
    }
    turns.set(topic, turn)
    return partitions[turn].partitionId
  }
}

function hashingPartitioner(legacy: boolean): ICustomPartitioner {
  return () => {
    const next = createRotation()
    return ({ topic, partitionMetadata, message: { key, partition } }: PartitionerArgs) => {
      if (partition !== undefined && partition !== null) return partition
      if (key === undefined || key === null) return next(topic, partitionMetadata)
      return hashKey(key instanceof Uint8Array ? key : Buffer.from(String(key)), legacy) % partitionMetadata.length
    }
  }
}

const javaCompatible = hashingPartitioner(false)

/** The built-in values of `createPartitioner`. All give keyless messages to the partitions in turn. */
export const Partitioners: {
  /** Places keys as Java does. */
  DefaultPartitioner: ICustomPartitioner
  /** Places keys as kafkajs 1.x did. */
  LegacyPartitioner: ICustomPartitioner
  /** @deprecated The old name of `DefaultPartitioner`. */
  JavaCompatiblePartitioner: ICustomPartitioner
} = {
  DefaultPartitioner: javaCompatible,
  LegacyPartitioner: hashingPartitioner(true),
  JavaCompatiblePartitioner: javaCompatible,
}

/** Whether Millrace's own partitioner places keys as this one does, which saves encoding each key twice. */
export function placesKeysAsJava(createPartitioner: ICustomPartitioner): boolean {
  return createPartitioner === javaCompatible
}
