import { payloadBytes, type RecordFields } from '../../../protocol/record.ts'
import { ProducerError } from '../../api/errors.ts'
import type { PartitionInfo, ProducerRecord } from '../../api/records.ts'
import { kindOf } from '../../config/option-reader.ts'
import {
  checkPartition,
  checkTimestamp,
  invalidRecord,
  toBuffer,
  tooLargeForOption,
} from '../../config/record-checks.ts'
import { faultInTopicName } from '../../config/settings.ts'
import type { Runtime } from '../runtime.ts'
import { type Batch, bufferBytesFor, type Owner, samePolicy, sizeAlone, type Waiter } from './batch.ts'
import { BatchStore, bookkeepingBytes, lendsValue } from './batch-store.ts'
import { BATCH_OVERHEAD_BYTES } from './budget.ts'
import { sizeClassFor } from './buffer-pool.ts'
import { builtInPartition, customPartition, drawStickyPartition, sticksWithoutKey } from './partitioners.ts'
import { RecordStager } from './record-stager.ts'
import { type Entry, entriesOf, pieceOf, replace } from './regroup.ts'
import { NO_PARTITION, type PartitionQueue, Topic } from './topic.ts'
import { TopicSizer } from './topic-sizer.ts'

/** Reading the clocks costs as much as appending a record, so records share a reading. */
const RECORDS_PER_CLOCK_READING = 64

export interface AccumulatorListener {
  /** The partitions of a topic that the cluster has described already, as after a `ping`. Otherwise none. */
  knownPartitions(topic: string): readonly PartitionInfo[]
  /** The ids of the brokers in `clientRack`. */
  nearbyBrokers(): readonly number[]
  /** The queue has a new batch. */
  opened(queue: PartitionQueue): void
  /** The batch takes no more records. */
  filled(batch: Batch): void
  /** The batch is in its queue, holds one accepted record, and must fail without being sent. */
  rejected(batch: Batch, error: ProducerError): void
}

/** The fields of a record that nothing replaces. */
export type Placement = Pick<ProducerRecord, 'partition' | 'timestamp'>

/** The scope that a record is sent through. */
export interface RecordSource {
  /** Whose the record is, or throws if the scope takes none. Asked last, as user code may have flushed or closed it. */
  admit(): Owner
}

/** Encodes each record, at the call, into its partition's open batch. */
export class Accumulator {
  readonly store: BatchStore
  readonly topics = new Map<string, Topic>()
  /** The serial of the newest batch. */
  lastSerial = 0
  readonly #runtime: Runtime
  readonly #listener: AccumulatorListener
  readonly #stager: RecordStager
  readonly #maxRecordBytes: number
  #lastTopic: Topic | null = null
  #clockUsesLeft = 0
  #nowMs = Number.NaN
  #wallClockMs = Number.NaN

  constructor(runtime: Runtime, listener: AccumulatorListener) {
    this.#runtime = runtime
    this.#listener = listener
    this.#maxRecordBytes = runtime.settings.maxRecordBytes
    this.#stager = new RecordStager(this.#maxRecordBytes)
    this.store = new BatchStore(runtime.settings.maxBufferBytes)
  }

  /**
   * Accepts a record, or throws a `ProducerError` and leaves no trace. The fields that definitions, serializers and
   * interceptors may have replaced are passed apart, so that no copy of the record is needed.
   *
   * Getters and the partitioner may call back into the producer. They have all run by the time the record is staged,
   * and no user code may run from then on: it would overwrite the staged fields.
   */
  append(
    record: Placement,
    name: unknown,
    key: unknown,
    value: unknown,
    headers: unknown,
    context: unknown,
    source: RecordSource,
    waiter: Waiter | null,
  ): Topic {
    const { partition: asked, timestamp } = record
    const givenMs = timestamp === undefined || timestamp === null ? -1 : checkTimestamp(timestamp)
    const topic = this.#lastTopic !== null && this.#lastTopic.name === name ? this.#lastTopic : this.#findTopic(name)
    const { partitioner } = topic.settings
    let partition = NO_PARTITION
    if (asked !== undefined && asked !== null) partition = checkPartition(asked)
    else if (typeof partitioner === 'function' && topic.unrouted === null) {
      key = toBuffer('key', key)
      value = toBuffer('value', value)
      partition = customPartition(topic, partitioner, key as Buffer | null, value as Buffer | null)
    }

    const fields = this.#stager.fields
    this.#stager.stage(key, value, headers)
    const owner = source.admit()
    if (--this.#clockUsesLeft < 0) this.#readClocks()
    fields.timestampMs = givenMs < 0 ? this.#wallClockMs : givenMs
    if (waiter !== null) waiter.timestampMs = fields.timestampMs

    if (topic.unrouted !== null) this.#hold(topic.unrouted, partition, owner, context, waiter)
    else {
      if (partition === NO_PARTITION) partition = builtInPartition(topic, fields, this.#runtime.host)
      const queue = partition === NO_PARTITION ? (topic.sticky ?? this.#restick(topic)) : topic.queueFor(partition)
      if (!this.#appendQuickly(queue, owner, context, waiter)) {
        this.#appendWithCare(queue, partition === NO_PARTITION, owner, context, waiter)
      }
    }
    this.#runtime.metrics.recordAccepted()
    return topic
  }

  /** A pump has begun: the next record reads the clocks again. */
  turnEnded(): void {
    this.#clockUsesLeft = 0
    this.#stager.clear()
  }

  seal(batch: Batch): void {
    const { queue } = batch
    batch.phase = 'sealed'
    // A broker that has forgotten the producer would take the batch behind a probe that it refuses.
    batch.travelsAlone ||= queue.topic.sizer.isProbe(batch)
    queue.open = null
    queue.usualBytes = batch.rawBytes
    if (queue === queue.topic.sticky) queue.topic.stickyBytes += batch.rawBytes
  }

  /** Takes the topic's partitions, and moves the records that waited for them there, in order. */
  route(topic: Topic, partitions: readonly PartitionInfo[]): void {
    topic.describe(partitions, this.#listener.nearbyBrokers())
    const { unrouted } = topic
    if (unrouted === null) return
    // A user's partitioner may send records from here. They join the end of this queue.
    for (let source = unrouted.batches.first; source !== null; source = unrouted.batches.first) {
      if (source.phase === 'open') this.seal(source)
      else if (goesAnywhere(source)) {
        this.#moveWhole(source)
        continue
      }
      for (const entry of entriesOf(source)) this.#reroute(source, entry)
      replace(this.store, source, [])
    }
    topic.dropUnrouted()
  }

  forget(topic: Topic): void {
    this.topics.delete(topic.name)
    this.#lastTopic = null
  }

  #findTopic(name: unknown): Topic {
    this.#lastTopic = this.topics.get(name as string) ?? this.#addTopic(name)
    return this.#lastTopic
  }

  #addTopic(name: unknown): Topic {
    if (typeof name !== 'string')
      throw invalidRecord(
        `The record's topic must be a string, not ${kindOf(name)}. What defineTopic gives will do too.`,
      )
    const fault = faultInTopicName(name)
    if (fault !== null) throw invalidRecord(fault)
    const settings = this.#runtime.settings.topics.get(name) ?? this.#runtime.settings.topicDefaults
    const topic = new Topic(name, settings, new TopicSizer(this.#runtime.settings, settings, this.#runtime.host))
    this.topics.set(name, topic)
    const partitions = this.#listener.knownPartitions(name)
    if (partitions.length > 0) this.route(topic, partitions)
    this.#runtime.scheduler.requestPump()
    return topic
  }

  #readClocks(): void {
    const { host, scheduler } = this.#runtime
    this.#nowMs = host.nowMs()
    this.#wallClockMs = Math.floor(host.wallClockMs())
    this.#clockUsesLeft = RECORDS_PER_CLOCK_READING - 1
    scheduler.requestPump()
  }

  /** The usual way: the open batch has room. Returns false, with nothing changed, if anything is unusual. */
  #appendQuickly(queue: PartitionQueue, owner: Owner, context: unknown, waiter: Waiter | null): boolean {
    const batch = queue.open
    const fields = this.#stager.fields
    if (batch === null || this.#nowMs >= batch.closesAtMs || payloadBytes(fields) > this.#maxRecordBytes) return false
    const noteBytes = bookkeepingBytes(owner !== batch.lastOwner, context, waiter)
    if (noteBytes > 0 && !(samePolicy(batch.policy, owner.policy) && this.store.budget.allows(queue, noteBytes)))
      return false
    if (!this.store.tryAppend(batch, fields)) return false
    if (noteBytes > 0) this.store.attribute(batch, owner, context, waiter)
    return true
  }

  #appendWithCare(queue: PartitionQueue, sticky: boolean, owner: Owner, context: unknown, waiter: Waiter | null): void {
    const fields = this.#stager.fields
    this.#stager.measureValue()
    this.#checkSize(fields)
    if (queue.open === null) this.#readClocks()
    const batch = this.#place(queue, sticky, fields, owner, this.#nowMs, bookkeepingBytes(true, context, waiter))
    this.store.attribute(batch, owner, context, waiter)
  }

  #hold(unrouted: PartitionQueue, partition: number, owner: Owner, context: unknown, waiter: Waiter | null): void {
    if (!this.#appendQuickly(unrouted, owner, context, waiter))
      this.#appendWithCare(unrouted, false, owner, context, waiter)
    const batch = unrouted.batches.last as Batch
    if (this.#stager.fields.key !== null) batch.hasHeldKeys = true
    if (partition === NO_PARTITION) return
    batch.askedPartitions ??= []
    while (batch.askedPartitions.length < batch.count - 1) batch.askedPartitions.push(NO_PARTITION)
    batch.askedPartitions.push(partition)
  }

  #checkSize(fields: RecordFields): void {
    const bytes = payloadBytes(fields)
    if (bytes > this.#maxRecordBytes) throw tooLargeForOption(bytes, this.#maxRecordBytes)
    if (sizeClassFor(bufferBytesFor(sizeAlone(fields))) + BATCH_OVERHEAD_BYTES * 2 <= this.store.budget.commonBytes)
      return
    throw new ProducerError(
      'RECORD_TOO_LARGE',
      `The record is ${bytes} bytes, and would never fit this producer's maxBufferBytes of ` +
        `${this.#runtime.settings.maxBufferBytes}. Raise that option to twice the largest record or more.`,
      { outcome: 'not-written' },
    )
  }

  /** Appends a record of exact size, sealing and opening batches as needed. */
  #place(
    queue: PartitionQueue,
    sticky: boolean,
    fields: RecordFields,
    owner: Owner,
    acceptedAtMs: number,
    admitBytes: number | null,
  ): Batch {
    const { topic, open } = queue
    if (open !== null) {
      const joins = acceptedAtMs < open.closesAtMs && samePolicy(open.policy, owner.policy)
      if (joins && open.sizeWith(fields) <= open.limitBytes && !lendsValue(queue, fields)) {
        this.store.extend(open, fields, admitBytes)
        return open
      }
      this.#fill(open)
    }
    if (sticky && topic.stickyBytes > 0 && topic.stickyBytes + sizeAlone(fields) > topic.sizer.batchLimitBytes) {
      return this.#place(this.#restick(topic), false, fields, owner, acceptedAtMs, admitBytes)
    }
    const batch = this.store.start(queue, fields, owner, { serial: ++this.lastSerial, acceptedAtMs }, admitBytes)
    queue.push(batch)
    queue.open = batch
    topic.lastUsedAtMs = acceptedAtMs
    this.#listener.opened(queue)
    if (batch.rawBytes >= batch.limitBytes) this.#fill(batch)
    return batch
  }

  #fill(batch: Batch): void {
    this.seal(batch)
    this.#listener.filled(batch)
  }

  #restick(topic: Topic): PartitionQueue {
    topic.sticky = topic.queueFor(drawStickyPartition(topic, this.#runtime.host))
    topic.stickyBytes = 0
    return topic.sticky
  }

  #moveWhole(batch: Batch): void {
    const queue = this.#restick(batch.queue.topic)
    if (queue.open !== null) this.#fill(queue.open)
    this.store.move(batch, queue)
    this.#fill(batch)
  }

  #reroute(source: Batch, entry: Entry): void {
    const { topic } = source.queue
    const partition = entry.waiter?.withdrawal ?? this.#partitionOf(topic, entry)
    if (partition instanceof ProducerError) {
      const piece = pieceOf(this.store, source, [entry])
      source.queue.batches.insert(piece, source)
      this.#listener.rejected(piece, partition)
      return
    }
    const sticky = partition === NO_PARTITION
    const queue = sticky ? (topic.sticky ?? this.#restick(topic)) : topic.queueFor(partition)
    const batch = this.#place(queue, sticky, entry.fields, entry.owner, source.acceptedAtMs, null)
    this.store.attribute(batch, entry.owner, entry.context, entry.waiter)
  }

  #partitionOf(topic: Topic, { askedPartition, fields }: Entry): number | ProducerError {
    const { partitioner } = topic.settings
    if (askedPartition !== NO_PARTITION) return askedPartition
    if (typeof partitioner !== 'function') return builtInPartition(topic, fields, this.#runtime.host)
    try {
      return customPartition(topic, partitioner, fields.key as Buffer | null, fields.value as Buffer | null)
    } catch (error) {
      return error as ProducerError
    }
  }
}

/** Whether a batch that waited for its topic's partitions can go to any of them as it is, with no record decoded. */
function goesAnywhere({ queue, hasHeldKeys, askedPartitions, waiters }: Batch): boolean {
  return !hasHeldKeys && askedPartitions === null && waiters === null && sticksWithoutKey(queue.topic)
}
