import type { FaultDetail } from '../../lib/testing/faults.ts'
import type { SeenRequest } from '../../lib/testing/requests.ts'
import { endOf } from '../../lib/testing/state/partition.ts'
import { CODE } from '../../lib/testing/wire/error-codes.ts'
import type { Weather } from './weather.ts'

export interface FaultKind {
  /** It may fail a record however long the producer keeps trying. */
  readonly harms?: true
  readonly only?: 'plain' | 'transactions'
  /** Strikes a request, unless it gives nothing. */
  strike?(weather: Weather, request: SeenRequest): FaultDetail | undefined
  /** Happens at some moment of a storm. */
  happen?(weather: Weather): void
  /** Happens between storms, to a producer that has been idle for over a minute. */
  whileIdle?(weather: Weather): void
}

/** Produce errors that a broker may give before or after it appends. */
const UNCERTAIN = ['NOT_LEADER_OR_FOLLOWER', 'REQUEST_TIMED_OUT', 'KAFKA_STORAGE_ERROR'] as const
const REFUSALS = ['INVALID_RECORD', 'MESSAGE_TOO_LARGE', 'CORRUPT_MESSAGE', 'TOPIC_AUTHORIZATION_FAILED'] as const
const READ_ERRORS = ['NOT_LEADER_OR_FOLLOWER', 'OFFSET_NOT_AVAILABLE', 'KAFKA_STORAGE_ERROR'] as const
const COORDINATOR_ERRORS = ['COORDINATOR_NOT_AVAILABLE', 'NOT_COORDINATOR', 'COORDINATOR_LOAD_IN_PROGRESS'] as const
const COORDINATED = ['InitProducerId', 'AddPartitionsToTxn', 'AddOffsetsToTxn', 'TxnOffsetCommit', 'EndTxn']

const MAX_REPLACEMENTS = 2

/** All of a Produce request, or one of its partitions. */
function partOf({ dice }: Weather, { batches }: SeenRequest): { topic?: string; partition?: number } {
  if (batches.length === 0 || dice.chance(0.5)) return {}
  const { topic, partition } = dice.pick(batches)
  return { topic, partition }
}

function crash(weather: Weather, broker: number, elect: boolean): void {
  const { cluster, dice } = weather
  if (weather.stoppedBrokers.has(broker)) return
  weather.stoppedBrokers.add(broker)
  cluster.stopBroker(broker, { elect })
  weather.endLater(() => {
    weather.stoppedBrokers.delete(broker)
    cluster.startBroker(broker, dice.chance(0.15) ? { host: `moved-${broker}-${dice.int(1, 99)}` } : {})
  })
}

function forget({ cluster, history }: Weather): void {
  cluster.forgetProducers()
  history.note({ kind: 'forgotten' })
}

function rollBack(weather: Weather): void {
  const [topic, partition] = weather.somePartition()
  if (weather.partitionCounts.get(topic) === 0) return
  weather.cluster.rollBack(topic, partition, weather.dice.int(1, 5))
  weather.noteLoss({ topic, partition })
}

function replace(weather: Weather): void {
  const count = weather.formerClusters.length
  if (count < MAX_REPLACEMENTS) weather.replaceCluster(weather.dice.maybe(0.5, `cluster-${count}`))
}

const KINDS = {
  disconnect: { strike: ({ dice }) => ({ drop: 'disconnect', store: dice.chance(0.6) }) },
  silence: { strike: ({ dice }) => ({ drop: 'silence', store: dice.chance(0.6) }) },
  'slow broker': {
    strike: ({ dice }) => (dice.chance(0.5) ? { delayMs: dice.scaled(1, 500) } : { replyDelayMs: dice.scaled(1, 500) }),
  },
  throttle: { strike: ({ dice }, { api }) => (api === 'Produce' ? { throttleMs: dice.scaled(1, 400) } : undefined) },
  'error around the append': {
    strike: (weather, request) => {
      if (request.api !== 'Produce') return undefined
      return { error: weather.dice.pick(UNCERTAIN), store: weather.dice.chance(0.5), ...partOf(weather, request) }
    },
  },
  'too few replicas': {
    strike: (weather, request) => {
      if (request.api !== 'Produce') return undefined
      const store = weather.dice.chance(0.3)
      return {
        error: store ? 'NOT_ENOUGH_REPLICAS_AFTER_APPEND' : 'NOT_ENOUGH_REPLICAS',
        store,
        ...partOf(weather, request),
      }
    },
  },
  refusal: {
    harms: true,
    strike: (weather, request) =>
      request.api === 'Produce' ? { error: weather.dice.pick(REFUSALS), ...partOf(weather, request) } : undefined,
  },
  'server error': {
    harms: true,
    strike: (weather, request) => {
      if (request.api !== 'Produce') return undefined
      return { error: 'UNKNOWN_SERVER_ERROR', store: weather.dice.chance(0.5), ...partOf(weather, request) }
    },
  },
  'coordinator error': {
    strike: ({ dice }, { api }) =>
      COORDINATED.includes(api) ? { error: dice.pick(COORDINATOR_ERRORS), store: dice.chance(0.5) } : undefined,
  },
  'metadata error': {
    strike: ({ dice }, { api, version }) => {
      if (api !== 'Metadata') return undefined
      const restarts = version >= 13 && dice.chance(0.5)
      return restarts
        ? { editReply: (body) => Object.assign(body, { errorCode: CODE.REBOOTSTRAP_REQUIRED }) }
        : { error: 'LEADER_NOT_AVAILABLE' }
    },
  },
  'request from a dead connection': {
    strike: (weather, { api, broker }) => {
      if (api !== 'Produce' && !COORDINATED.includes(api)) return undefined
      if (weather.dice.chance(0.8)) weather.after(weather.dice.int(0, 10), () => weather.network.resetLinks(broker))
      return { hold: (release) => weather.releaseLater(`${api} at broker ${broker}`, release) }
    },
  },
  'reset at a byte': {
    happen: ({ network, dice }) => network.resetAfter(dice.scaled(1, 2000) - 1, dice.pick(['request', 'reply'])),
  },
  'black hole': { happen: (weather) => weather.endLater(weather.network.blackHole(weather.someBrokers())) },
  'lost links': { happen: (weather) => weather.network.loseLinks(weather.someBrokers()) },
  'refused dials': {
    happen: (weather) => {
      const broker = weather.someBrokers()
      weather.endLater(weather.network.refuseDials(broker))
      weather.network.resetLinks(broker)
    },
  },
  'broker stops reading': { happen: (weather) => weather.endLater(weather.cluster.stopReading(weather.someBrokers())) },
  'leader move': {
    happen: (weather) => {
      const [topic, partition] = weather.somePartition()
      const moveTo = (broker: number): void => {
        if (partition < (weather.partitionCounts.get(topic) as number))
          weather.cluster.moveLeader(topic, partition, broker)
      }
      const isSlow = weather.dice.chance(0.3)
      moveTo(isSlow ? -1 : weather.someBroker())
      if (isSlow) weather.endLater(() => moveTo(weather.someBroker()))
    },
  },
  'stale metadata': { happen: (weather) => weather.endLater(weather.cluster.freezeMetadata(weather.someBrokers())) },
  crash: { happen: (weather) => crash(weather, weather.someBroker(), weather.dice.chance(0.6)) },
  'crash with replies unsent': {
    strike: (weather, { api, broker }) => {
      if (api !== 'Produce') return undefined
      weather.cluster.setLatency(200, broker)
      weather.after(weather.dice.int(5, 195), () => {
        weather.cluster.setLatency(0, broker)
        if (weather.isStormy) crash(weather, broker, false)
      })
      return {}
    },
  },
  'slow link': {
    happen: (weather) => {
      const { network, dice } = weather
      network.bytesPerMs = dice.scaled(20, 200)
      network.sendDelayMs = dice.scaled(10, 400)
      weather.endLater(() => Object.assign(network, { bytesPerMs: Infinity, sendDelayMs: 0.125 }))
    },
  },
  'added partition': {
    happen: ({ cluster, partitionCounts, dice }) => {
      const [topic, count] = dice.pick([...partitionCounts])
      if (count === 0 || count > 5) return
      cluster.addPartitions(topic, 1)
      partitionCounts.set(topic, count + 1)
    },
  },
  'recreated topic': {
    harms: true,
    happen: (weather) => {
      const [topic] = weather.somePartition()
      if (weather.partitionCounts.get(topic) === 0) return
      weather.endLater(weather.deleteTopic(topic))
    },
  },
  'lowered size limit': {
    harms: true,
    happen: (weather) => {
      const [topic] = weather.somePartition()
      const limit = (maxMessageBytes: number): void => {
        if (weather.partitionCounts.get(topic) !== 0) weather.cluster.configureTopic(topic, { maxMessageBytes })
      }
      limit(400)
      weather.endLater(() => limit(100_000))
    },
  },
  'denied permission': {
    harms: true,
    happen: (weather) => {
      const { cluster, dice } = weather
      weather.endLater(
        dice.chance(0.8) ? cluster.deny('topic', weather.somePartition()[0]) : cluster.deny('idempotence'),
      )
    },
  },
  stall: { happen: (weather) => weather.stall(weather.dice.scaled(1, 1500), false) },
  freeze: { happen: (weather) => weather.stall(weather.dice.scaled(1, 1500), true) },
  'coordinator move': {
    only: 'transactions',
    happen: (weather) => weather.cluster.moveCoordinator(weather.someBroker()),
  },
  'early abort': { harms: true, only: 'transactions', happen: (weather) => weather.expireTransactions() },
  // The transactional workload brings these two about.
  'transaction timeout': { harms: true, only: 'transactions' },
  rival: { harms: true, only: 'transactions' },
  'forgotten producer': {
    harms: true,
    happen: forget,
    // The batch behind one that is refused just then is accepted, whatever its sequence.
    strike: (weather, { api }) => {
      if (api !== 'Produce') return undefined
      forget(weather)
      return { error: weather.dice.maybe(0.5, weather.dice.pick(UNCERTAIN)) }
    },
  },
  'forgotten while idle': { whileIdle: forget },
  'topic recreated while idle': {
    harms: true,
    whileIdle: (weather) => weather.deleteTopic(weather.somePartition()[0])(),
  },
  'lost end of a log': { harms: true, only: 'plain', happen: rollBack, whileIdle: rollBack },
  'replaced cluster': {
    harms: true,
    happen: replace,
    whileIdle: replace,
    strike: (weather) => {
      weather.after(0, () => weather.isStormy && replace(weather))
      return {}
    },
  },
  retention: {
    harms: true,
    happen: (weather) => {
      const [topic, partition] = weather.somePartition()
      const log = weather.cluster.logOf(topic, partition)
      if (log === undefined || log.entries.length === 0) return
      log.startAt(endOf(weather.dice.pick(log.entries)))
      weather.history.note({ kind: 'hole', topic, partition })
      // Kafka 1.0 drops a producer's state with its last batch.
      if (weather.plan.cluster.profile === '1.0') weather.history.note({ kind: 'forgotten', topic, partition })
    },
  },
  compaction: {
    harms: true,
    only: 'plain',
    happen: (weather) => {
      const [topic, partition] = weather.somePartition()
      const log = weather.cluster.logOf(topic, partition)
      if (!log?.config.compacted) return
      // The cleaner keeps each producer's last batch.
      const last = new Map(log.entries.map((entry) => [entry.producerId, entry]))
      log.entries = log.entries.filter((entry) => last.get(entry.producerId) === entry || weather.dice.chance(0.5))
      weather.history.note({ kind: 'hole', topic, partition })
    },
  },
  'write-only account': {
    harms: true,
    happen: (weather) => void weather.cluster.deny('topicRead', weather.somePartition()[0]),
  },
  'error on a read': {
    strike: ({ dice }, { api }) =>
      api === 'Fetch' || api === 'ListOffsets' ? { error: dice.pick(READ_ERRORS) } : undefined,
  },
  'broker cut off for good': {
    happen: ({ cluster, history, strayBroker }) => {
      if (strayBroker === undefined) return
      cluster.freezeMetadata(strayBroker)
      history.note({ kind: 'stale for good' })
    },
  },
  'connection that lists no brokers': {
    strike: ({ ignorantConnections, history }, { api, connection }) => {
      if (api !== 'ApiVersions') return undefined
      ignorantConnections.add(connection.id)
      history.note({ kind: 'stale for good' })
      return {}
    },
  },
  // The name is soon put right, but a connection that was made meanwhile stays with the wrong broker.
  'address of another broker': {
    happen: (weather) => {
      const { cluster, network } = weather
      const [meant, reached] = [weather.someBroker(), weather.someBroker()]
      const [name, host] = [meant, reached].map((id) => cluster.brokers[id - 1].split(':')[0])
      network.names.set(name, host)
      network.resetLinks(meant)
      weather.endLater(() => network.names.delete(name))
    },
  },
} satisfies Record<string, FaultKind>

export type FaultName = keyof typeof KINDS

/** Every fault that a seed can pick. */
export const FAULTS: Readonly<Record<FaultName, FaultKind>> = KINDS
