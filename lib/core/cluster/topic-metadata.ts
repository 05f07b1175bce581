import type { TopicMetadata as TopicReply } from '../../../protocol/api/metadata.ts'
import {
  INVALID_TOPIC_EXCEPTION,
  NONE,
  TOPIC_AUTHORIZATION_FAILED,
  UNKNOWN_TOPIC_OR_PARTITION,
} from '../../../protocol/error-codes.ts'
import { ProducerError } from '../../api/errors.ts'
import type { PartitionInfo } from '../../api/records.ts'
import type { Runtime } from '../runtime.ts'
import { brokerError } from './node.ts'

/** After this many stale replies in a row, it is what we know that is wrong. Topic ids make that far less likely. */
const MAX_STALE_REPLIES = 6
const MAX_STALE_REPLIES_WITH_ID = 12
/** Ids have no order, so the newer to us may have come from a stale broker. It gives way after this many, until proved. */
const MAX_FORMER_ID_REPLIES = 3

/** What a reply brought: something new, nothing, or something older than what was known. */
export type News = 'changed' | 'none' | 'stale'

/** What the cluster last said of one topic. It is a hint, and any failure has it asked for again. */
export class TopicMetadata {
  readonly name: string
  id: string | null = null
  /** The serial of the connection that gave `id`, and of the last one to confirm it. */
  idSerial = 0
  confirmedSerial = 0
  /** Whether the broker gives this topic's records its own time. `null` until an acknowledgement shows it. */
  hasLogAppendTime: boolean | null = null
  /** An acknowledgement had a time that the log could not explain, and none has come without a time since. */
  gaveUnexplainedTime = false
  /** Rises when the topic turns out to be a new one under the old name. */
  incarnation = 0
  /** By partition; -1 if unknown. Comparable only within one topic id. */
  leaderEpochs: number[] = []
  hasLeaderless = false
  /** A leader is missing from `partitions` on our own suspicion, not on the cluster's word. */
  hasDoubts = false
  /** What was wrong in the last reply. */
  fault: ProducerError | null = null
  /** Whether that is reason to fail the topic's records now. */
  faultIsFinal = false
  /** Since when the cluster has been saying that there is no such topic. */
  missingSinceMs: number | null = null
  /** When the last reply was asked for: it knows nothing later. */
  askedAtMs = Number.NEGATIVE_INFINITY
  /** Refreshes in quick succession, which back off. */
  streak = 0
  nextAskAtMs = Number.NEGATIVE_INFINITY
  /** The last time that a caller, rather than a record, needed it. */
  awaitedAtMs = Number.NEGATIVE_INFINITY
  #partitions: readonly PartitionInfo[] = []
  /** Leaders by partition, from Produce replies. They are folded in on demand, so that a hint costs the same on a wide topic. */
  readonly #hints = new Map<number, number>()
  #formerId: string | null = null
  #staleReplies = 0
  /** The replies with `#formerId` that count against `id`. */
  #formerIdReplies = 0
  /** The last broker to store a batch under `id`. */
  #confirmedBy: string | null = null

  constructor(name: string) {
    this.name = name
  }

  /** Empty until known. The count is kept while the topic is missing, so that keys stay where they were. */
  get partitions(): readonly PartitionInfo[] {
    if (this.#hints.size > 0) {
      this.#setPartitions(this.#partitions.map((known) => ({ ...known, leader: this.leaderOf(known.partition) })))
    }
    return this.#partitions
  }

  get partitionCount(): number {
    return this.#partitions.length
  }

  leaderOf(partition: number): number | null {
    return this.#hints.get(partition) ?? this.#partitions[partition]?.leader ?? null
  }

  update(runtime: Runtime, reply: TopicReply, broker: string, trustsEpochs: boolean): News {
    const before = this.partitions
    const { id } = this
    if (this.#staleReplies >= (id === null ? MAX_STALE_REPLIES : MAX_STALE_REPLIES_WITH_ID)) {
      this.leaderEpochs = []
      this.#formerId = null
    }
    this.hasDoubts = false
    // Only the latest answer may fail records. One that is ignored as stale must not revive an older verdict.
    this.faultIsFinal = false
    const sorted = reply.partitions.toSorted((one, other) => one.partition - other.partition)
    let isStale = reply.topicId !== null && reply.topicId === this.#formerId
    // Before Produce v13 a leader stores a batch by the topic's name. That is no proof of an id which it then denies.
    if (isStale && (this.#confirmedBy ?? broker) === broker) isStale = ++this.#formerIdReplies < MAX_FORMER_ID_REPLIES
    if (reply.errorCode !== NONE || sorted.length === 0 || sorted.some(({ partition }, index) => partition !== index)) {
      this.#takeFault(runtime, reply.errorCode, broker)
    } else isStale ||= this.#takePartitions(runtime, reply.topicId, sorted, trustsEpochs)
    this.#staleReplies = isStale ? this.#staleReplies + 1 : 0
    if (isStale) return 'stale'
    const isSame = id === this.id && before.length === this.partitionCount
    return isSame && before.every(({ partition, leader }) => leader === this.leaderOf(partition)) ? 'none' : 'changed'
  }

  /** Returns whether any of them was older than what is known. */
  #takePartitions(
    runtime: Runtime,
    id: string | null,
    sorted: TopicReply['partitions'],
    trustsEpochs: boolean,
  ): boolean {
    if (this.id !== null && id !== null && id !== this.id) {
      runtime.host.reached?.('topic-recreated')
      this.#formerId = this.id
      this.#formerIdReplies = 0
      this.#confirmedBy = null
      this.#forgetHistory()
    }
    const previous = this.partitions
    const epochs = this.leaderEpochs
    this.id = id
    this.fault = null
    this.missingSinceMs = null
    const share = listSharer()
    const partitions = sorted.map(({ partition, leaderId, leaderEpoch, replicas, inSyncReplicas, offlineReplicas }) => {
      const epoch = trustsEpochs ? leaderEpoch : -1
      // A broker can answer from stale state.
      if (epoch >= 0 && epoch < (epochs[partition] ?? -1) && partition < previous.length) return previous[partition]
      epochs[partition] = epoch
      return {
        partition,
        leader: leaderId < 0 ? null : leaderId,
        replicas: share(replicas),
        inSyncReplicas: share(inSyncReplicas),
        offlineReplicas: share(offlineReplicas),
      }
    })
    // A topic never loses partitions, so a shorter list under the same id is stale too.
    this.#setPartitions(
      this.id === null || epochs.length <= sorted.length
        ? partitions
        : [...partitions, ...previous.slice(sorted.length)],
    )
    return this.partitionCount > sorted.length || partitions.some((each, index) => each === previous[index])
  }

  /** A leader has stored a batch for the topic under the id that is known here. */
  confirmId(broker: string): void {
    this.#confirmedBy = broker
  }

  /** Applies a leader named in a Produce reply (KIP-951), if it is newer than the one known. */
  takeHint(partition: number, leader: number, leaderEpoch: number): boolean {
    if (partition >= this.partitionCount || leaderEpoch <= (this.leaderEpochs[partition] ?? -1)) return false
    this.leaderEpochs[partition] = leaderEpoch
    this.#hints.set(partition, leader)
    return true
  }

  /** Takes away the partitions that this broker leads, until the next reply. Returns whether there were any. */
  doubtLeader(id: number): boolean {
    if (!this.partitions.some(({ leader }) => leader === id)) return false
    this.hasDoubts = true
    this.#setPartitions(this.partitions.map((known) => (known.leader === id ? { ...known, leader: null } : known)))
    return true
  }

  /** Another cluster has taken the place of the one that described the topic. */
  forgetCluster(): void {
    this.id = null
    this.#formerId = null
    this.hasDoubts = true
    this.fault = null
    this.faultIsFinal = false
    this.missingSinceMs = null
    this.nextAskAtMs = Number.NEGATIVE_INFINITY
    this.#forgetHistory()
    this.#setPartitions(this.partitions.map((known) => ({ ...known, leader: null })))
  }

  /** Epochs and producer state of the topic that had this name before mean nothing now. */
  #forgetHistory(): void {
    this.incarnation++
    // `false` is kept, so that a time in an answer stays a sign of another producer's batch.
    this.hasLogAppendTime &&= null
    this.leaderEpochs = []
  }

  #takeFault({ scheduler, settings }: Runtime, errorCode: number, broker: string): void {
    const topic = this.name
    const missing = errorCode === UNKNOWN_TOPIC_OR_PARTITION
    // Without topic ids, this is the only sign that epochs and sequences may start over.
    if (missing && this.id === null && this.missingSinceMs === null) this.#forgetHistory()
    this.missingSinceMs = missing ? (this.missingSinceMs ?? scheduler.nowMs) : null
    this.faultIsFinal = errorCode === TOPIC_AUTHORIZATION_FAILED || errorCode === INVALID_TOPIC_EXCEPTION
    if (this.missingSinceMs !== null) {
      this.faultIsFinal = scheduler.nowMs - this.missingSinceMs >= settings.unknownTopicTimeoutMs
      const creation = settings.autoCreateTopics
        ? 'the broker does not create topics by itself'
        : 'autoCreateTopics is off'
      const message = `Topic ${topic} does not exist, says broker ${broker}, and ${creation}. Check the name, or create it.`
      const kafkaCode = 'UNKNOWN_TOPIC_OR_PARTITION'
      this.fault = new ProducerError('UNKNOWN_TOPIC', message, { retriable: true, topic, broker, kafkaCode })
    } else {
      const remedy =
        errorCode === TOPIC_AUTHORIZATION_FAILED ? 'Grant this principal Describe and Write on the topic.' : ''
      this.fault = brokerError(broker, `to describe topic ${topic}`, errorCode, null, remedy, { topic })
    }
    this.#setPartitions(this.partitions.map((partition) => ({ ...partition, leader: null })))
  }

  #setPartitions(partitions: PartitionInfo[]): void {
    this.#hints.clear()
    this.#partitions = Object.freeze(partitions.map((partition) => Object.freeze(partition)))
    this.hasLeaderless = partitions.some(({ leader }) => leader === null)
  }
}

/** Gives one frozen copy for equal lists of brokers. A wide topic has few distinct ones, and each takes 200 bytes. */
function listSharer(): (brokers: readonly number[]) => readonly number[] {
  const lists = new Map<string, readonly number[]>()
  return (brokers) => {
    const key = brokers.join()
    if (!lists.has(key)) lists.set(key, Object.freeze(brokers))
    return lists.get(key) as readonly number[]
  }
}
