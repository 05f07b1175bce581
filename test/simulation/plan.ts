import type { FailureMode, ProducerOptions, TopicOptions } from '../../lib/api/options.ts'
import type { CoreOptions, TopicOptions as TopicRules } from '../../lib/testing/options.ts'
import type { HostConditions } from '../support/virtual-host.ts'
import type { NetworkConditions } from '../support/virtual-network.ts'
import type { Dice } from './dice.ts'
import { FAULTS, type FaultName } from './faults.ts'
import { type Flood, withFlood } from './flood.ts'

export const TRANSACTIONAL_ID = 'simulated'
/** Transactions commit offsets of this topic. Nothing is written to it. */
export const CONSUMED_TOPIC = 'consumed'

export const GROUP = 'consumers'
/** The user code that a producer runs. */
export const CALLBACKS = [
  'getter',
  'serializer',
  'partitioner',
  'interceptor',
  'handler',
  'listener',
  'logger',
] as const

export type Callback = (typeof CALLBACKS)[number]

export interface ScopePlan {
  readonly failureMode: FailureMode
  readonly handler: 'none' | 'quick' | 'slow'
  readonly deliveryTimeoutMs?: number
  readonly whenRefused?: 'retry'
  /** When its signal aborts. */
  readonly abortsAfterMs?: number
}

/** All that a seed decides before it starts. */
export interface Plan {
  /** Sound records, no deadline on the producer, and only faults that pass, so that little can excuse a failure. */
  readonly isPatient: boolean
  readonly cluster: CoreOptions & { readonly brokers: number }
  readonly topics: Readonly<Record<string, TopicRules & { readonly partitions: number }>>
  readonly network: NetworkConditions
  readonly host: HostConditions
  readonly options: Partial<ProducerOptions> & { readonly deliveryTimeoutMs: number }
  /** How many write to the same partitions from the start. */
  readonly producers: number
  /** The user code that sends and flushes while the producer is running it. */
  readonly callbacks: readonly Callback[]
  /** The first is the producer's own. */
  readonly scopes: readonly ScopePlan[]
  readonly faults: readonly FaultName[]
  readonly requestFaultChance: number
  /** The longest pause between two faults of the cluster, the network or the host. */
  readonly faultGapMs: number
  /** The longest pause between two bursts of records. */
  readonly burstGapMs: number
  readonly badRecordChance: number
  /** A small batch is copied into its request. Only a large one is read from its own buffer, or compressed elsewhere. */
  readonly hasLargeRecords: boolean
  /** Brokers hang up on a larger request, in storm and calm alike. */
  readonly hangUpBytes: number
  readonly flood?: Flood
  readonly storms: number
  /** The producer is closed in the midst of the last storm, with this time limit. */
  readonly closesAbruptlyMs: number | undefined
}

export function isIdempotent({ options }: Plan): boolean {
  return options.acks === undefined && options.idempotent !== false
}

/** Whether a leader asks the coordinator before it takes a transaction's first write. */
export function verifiesWrites({ cluster }: Plan): boolean {
  return Number(cluster.profile) >= 3.9
}

export function usesTransactionsV2({ cluster }: Plan): boolean {
  return Number(cluster.profile) >= 4
}

export function drawPlan(dice: Dice, seed: number): Plan {
  const plan = drawUsualPlan(dice)
  // A flood costs as much as thirty other seeds.
  return plan.options.transactionalId === undefined && seed % 50 === 0 ? withFlood(dice, plan) : plan
}

function drawUsualPlan(dice: Dice): Plan {
  const isPatient = dice.chance(0.2)
  const isTransactional = dice.chance(0.3)
  const hasLargeRecords = dice.chance(0.1)
  const names = ['alpha', 'beta'].slice(0, dice.pick([1, 1, 2]))
  const options = drawOptions(dice, isPatient, isTransactional, hasLargeRecords)
  const share = dice.pick([0.1, 0.25, 0.6])
  // Some bugs show only when two or three rare things meet, so those are drawn together more often.
  const favoured: FaultName[] = hasLargeRecords
    ? ['slow link', 'broker stops reading']
    : isTransactional
      ? ['request from a dead connection']
      : isPatient
        ? ['disconnect', 'lost links']
        : dice.pick([
            [],
            ['forgotten while idle', 'too few replicas'],
            ['forgotten producer', 'error around the append'],
            ['replaced cluster'],
          ])
  const faults = (Object.keys(FAULTS) as FaultName[]).filter((name) => {
    const { harms, only } = FAULTS[name]
    const isDrawn = dice.chance(share) || (favoured.includes(name) && dice.chance(0.6))
    return isDrawn && !(isPatient && harms) && only !== (isTransactional ? 'plain' : 'transactions')
  })
  const profile = dice.pick(['4.4', '4.4', '4.3', '3.9', '3.9', '2.8', '1.0'])
  const scopeCount = isTransactional ? 1 : dice.pick([isPatient ? 2 : 1, 1, 2, 3])
  const hangsUp = hasLargeRecords && !isPatient && options.acks !== 0 && dice.chance(0.5)
  return {
    isPatient,
    cluster: {
      brokers: dice.int(1, 3),
      profile,
      autoCreateTopics: false,
      firstEpoch: dice.maybe(0.1, dice.int(32_763, 32_766)),
      transactionCompletionMs: dice.maybe(0.5, dice.scaled(1, 150)),
      closeIdleMs: dice.maybe(0.05, dice.int(1500, 5000)),
    },
    topics: Object.fromEntries(names.map((name) => [name, drawRules(dice, !hasLargeRecords && !isPatient)])),
    network: {
      latencyMs: dice.pick([0.25, 1, 1, 5]),
      jitterMs: dice.pick([0, 0.5, 3]),
      sendDelayMs: dice.pick([0.125, 0.125, 2]),
      chunkBytes: dice.chance(0.1) ? 'random' : Infinity,
      windowBytes: hasLargeRecords ? 8192 : dice.pick([512, 65_536, 65_536, 65_536]),
    },
    host: {
      // A first sequence must be 0 in a transaction, and on Kafka 1.0.
      firstSequence: isTransactional || profile === '1.0' ? undefined : dice.maybe(0.15, 2 ** 31 - dice.scaled(1, 40)),
      offloadChance: 0.7,
      offloadLossChance: 0.1,
    },
    options: {
      ...options,
      // An operator sets these under the broker's limit. Only a single record can then be over it.
      ...(hangsUp && { maxRequestBytes: 8192, batchBytes: options.batchBytes ?? 4000 }),
      ...(faults.includes('transaction timeout') && { transactionTimeoutMs: dice.int(1000, 3000) }),
      topics: names.length > 1 ? { beta: drawOverrides(dice, isPatient) } : undefined,
    },
    producers: isTransactional ? 1 : dice.pick([1, 1, 2, 3]),
    callbacks: dice.chance(0.3) ? CALLBACKS.filter(() => dice.chance(0.4)) : [],
    scopes: Array.from({ length: scopeCount }, (_, index) => drawScope(dice, index === 0, isTransactional)),
    faults,
    requestFaultChance: dice.pick([0.02, 0.08, 0.2]),
    faultGapMs: dice.pick([40, 150, 600]),
    burstGapMs: dice.pick([3, 15, 100]),
    badRecordChance: isPatient ? 0 : dice.pick([0, 0.01, isTransactional ? 0.03 : 0.1]),
    hasLargeRecords,
    hangUpBytes: hangsUp ? 12_000 : Infinity,
    storms: dice.pick([1, 1, 2, 2, 3]),
    closesAbruptlyMs: dice.maybe(isPatient ? 0 : 0.15, dice.pick([0, 5, 100, 2000])),
  }
}

function drawOptions(dice: Dice, isPatient: boolean, isTransactional: boolean, isLarge: boolean): Plan['options'] {
  const mayBeWeak = isTransactional ? 0 : 1
  const acks = dice.maybe(0.08 * mayBeWeak, dice.pick([1, 0]))
  const mayRefuse = isPatient ? 0 : 1
  return {
    transactionalId: isTransactional ? TRANSACTIONAL_ID : undefined,
    transactionTimeoutMs: isTransactional ? 600_000 : undefined,
    acks,
    idempotent: dice.maybe(0.06 * mayBeWeak, false),
    compression: dice.maybe(0.25, drawCodec(dice)),
    compressionThreads: isLarge ? 1 : 0,
    partitioner: dice.maybe(0.3, dice.pick(['round-robin', 'random', 'crc32'])),
    lingerMs: dice.maybe(0.4, dice.pick([0, 2, 20])),
    batchBytes: dice.pick([1, 200, 500, 2000, undefined]),
    maxRequestBytes: dice.maybe(0.15, 1024),
    maxInFlight: dice.maybe(0.3, dice.pick([1, 2, 20])),
    connectionsPerBroker: dice.maybe(0.2, dice.pick([2, 3])),
    highWaterMarkBytes: dice.maybe(0.15, 2000),
    maxBufferBytes: dice.maybe(isLarge ? 0 : 0.1 * mayRefuse, 32 * 1024),
    whenOffline: dice.maybe(0.05 * mayRefuse, 'fail'),
    deliveryTimeoutMs: drawDeadline(dice, isPatient, isTransactional ? 300 : 30, isLarge ? 400 : 5000),
    requestTimeoutMs: dice.pick([100, 300, 2000]),
    connectTimeoutMs: dice.pick([200, 1000]),
    unknownTopicTimeoutMs: isPatient ? Infinity : dice.pick([0, 200, 10_000]),
    maxIdleMs: dice.maybe(0.03, 3000),
    metadataMaxAgeMs: dice.maybe(0.03, 1000),
  }
}

/** gzip costs several times as much as the rest of a seed. zstd is left out so that a seed is the same on every Node. */
function drawCodec(dice: Dice): 'gzip' | 'lz4' | 'snappy' {
  return dice.chance(0.1) ? 'gzip' : dice.pick(['lz4', 'snappy'])
}

function drawDeadline(dice: Dice, isPatient: boolean, shortestMs: number, longestMs = 5000): number {
  return isPatient || dice.chance(0.15) ? Infinity : dice.scaled(shortestMs, longestMs)
}

function drawOverrides(dice: Dice, isPatient: boolean): TopicOptions {
  return {
    priority: dice.maybe(0.4, 'high'),
    compression: dice.maybe(0.2, drawCodec(dice)),
    deliveryTimeoutMs: dice.maybe(0.3, drawDeadline(dice, isPatient, 300)),
  }
}

function drawRules(dice: Dice, mayLimitSize: boolean): Plan['topics'][string] {
  return {
    partitions: dice.pick([1, 1, 2, 4]),
    replicationFactor: dice.maybe(0.3, 1),
    maxMessageBytes: dice.maybe(mayLimitSize ? 0.4 : 0, 500),
    compacted: dice.chance(0.3),
    timestampType: dice.maybe(0.15, 'LogAppendTime'),
    timestampAfterMaxMs: 3_600_000,
  }
}

function drawScope(dice: Dice, isRoot: boolean, isTransactional: boolean): ScopePlan {
  const stopChance = isTransactional ? 0 : isRoot ? 0.1 : 0.3
  const shared = {
    failureMode: dice.maybe(stopChance, 'stop') ?? dice.maybe(0.15, 'drop') ?? 'report',
    handler: dice.pick(['none', 'quick', 'quick', 'quick', 'slow']),
  } as const
  if (isRoot) return shared
  return {
    ...shared,
    deliveryTimeoutMs: dice.maybe(0.7, dice.maybe(0.6, dice.scaled(10, 200)) ?? drawDeadline(dice, false, 100)),
    whenRefused: dice.maybe(0.2, 'retry'),
    abortsAfterMs: dice.maybe(0.2, dice.scaled(1, 1000)),
  }
}
