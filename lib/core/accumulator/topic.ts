import type { PartitionInfo } from '../../api/records.ts'
import type { TopicSettings } from '../../config/settings.ts'
import type { PartitionCounters } from '../metrics.ts'
import type { Batch } from './batch.ts'
import { BatchList } from './batch-list.ts'
import type { TopicSizer } from './topic-sizer.ts'

/** The partition of records that wait for their topic's partitions to be known. */
export const NO_PARTITION = -1

/** One partition's batches, oldest first. A batch stays here until it settles, through every retry. */
export class PartitionQueue {
  readonly topic: Topic
  readonly partition: number
  readonly batches = new BatchList()
  /** The last batch, while it takes records. */
  open: Batch | null = null
  /** The size of the last batch sealed. The next one's buffer starts near it. */
  usualBytes = 0
  /** What the budget is charged for this queue. */
  heldBytes = 0
  counters: Readonly<PartitionCounters> | null = null

  constructor(topic: Topic, partition: number) {
    this.topic = topic
    this.partition = partition
  }

  push(batch: Batch): void {
    this.batches.insert(batch, null)
  }
}

/** The records pending for one topic. */
export class Topic {
  readonly name: string
  readonly settings: TopicSettings
  /** Empty until the cluster has described the topic. */
  partitions: readonly PartitionInfo[] = []
  /** Where a record that no key places may go: the partitions led in `clientRack`, or else those with a leader, or else all. */
  available: readonly number[] = []
  /** Where records wait, in order, until `partitions` is known. */
  unrouted: PartitionQueue | null = new PartitionQueue(this, NO_PARTITION)
  readonly sizer: TopicSizer
  /** Encoded bytes and bookkeeping that have not settled or been reported. This is what the high-water mark bounds. */
  pendingBytes = 0
  /** What the budget is charged for this topic, and how much of that came from its reserve. */
  heldBytes = 0
  reservedBytes = 0
  /** How many queues have a batch that is past half its time. */
  lateQueues = 0
  lastUsedAtMs = 0
  /** Records that failed in queues which are gone. */
  pastFailures = 0
  /** Where keyless records go now, and the bytes sealed there since it was chosen. */
  sticky: PartitionQueue | null = null
  stickyBytes = 0
  roundRobinTurn = 0
  /** By partition. It never shrinks, as a queue's sequences must outlive a partition that vanishes and returns. */
  readonly #queues: (PartitionQueue | undefined)[] = []
  readonly #warnings: string[] = []
  /** For partitions beyond any that the topic was known to have. */
  readonly #strays = new Map<number, PartitionQueue>()

  constructor(name: string, settings: TopicSettings, sizer: TopicSizer) {
    this.name = name
    this.settings = settings
    this.sizer = sizer
  }

  /** Returns true the first time. */
  warnsOnce(about: 'batch-limit' | 'old-timestamps'): boolean {
    return !this.#warnings.includes(about) && this.#warnings.push(about) > 0
  }

  /** Whether most of the writer's window is pending. */
  get hasBacklog(): boolean {
    return this.pendingBytes * 2 > this.sizer.windowBytes
  }

  /** Every record that waited for the partitions has one now. */
  dropUnrouted(): void {
    this.pastFailures += this.unrouted?.counters?.failedRecords ?? 0
    this.unrouted = null
  }

  queueFor(partition: number): PartitionQueue {
    return this.#queues[partition] ?? this.#addQueue(partition)
  }

  /** How many batches wait for a partition. */
  depthOf(partition: number): number {
    return this.#queues[partition]?.batches.size ?? 0
  }

  queues(): PartitionQueue[] {
    const queues = [this.unrouted ?? undefined, ...this.#queues, ...this.#strays.values()]
    return queues.filter((queue) => queue !== undefined)
  }

  describe(partitions: readonly PartitionInfo[], nearbyBrokers: readonly number[]): void {
    const led = partitions.filter(({ leader }) => leader !== null)
    const nearby = led.filter(({ leader }) => nearbyBrokers.includes(leader as number))
    this.partitions = partitions
    this.available = (nearby.length > 0 ? nearby : led.length > 0 ? led : partitions).map(({ partition }) => partition)
    if (this.sticky !== null && !this.available.includes(this.sticky.partition)) this.sticky = null
    while (this.#queues.length < partitions.length) this.#queues.push(this.#strays.get(this.#queues.length))
    for (const [partition, queue] of this.#strays) {
      const isAdopted = partition < this.#queues.length
      if (!isAdopted && queue.batches.size > 0) continue
      if (!isAdopted) this.pastFailures += queue.counters?.failedRecords ?? 0
      this.#strays.delete(partition)
    }
  }

  #addQueue(partition: number): PartitionQueue {
    const queue = this.#strays.get(partition) ?? new PartitionQueue(this, partition)
    if (partition < this.#queues.length) this.#queues[partition] = queue
    else this.#strays.set(partition, queue)
    return queue
  }
}
