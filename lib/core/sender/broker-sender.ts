import type { BrokerChannel } from '../cluster/broker-channel.ts'
import type { Broker } from '../cluster/brokers.ts'
import { Alarm, NEVER } from '../scheduler.ts'
import { BrokerQueue, type BrokerQueueOwner, type SenderContext } from './broker-queue.ts'
import { type Answer, CALM_MS, ConnectionScaler } from './connection-scaler.ts'
import type { PartitionSequencer } from './partition-sequencer.ts'
import { RequestSizer } from './request-sizer.ts'

/** Shares one broker's partitions among the connections to it. Each connection has whole partitions, and its own queue. */
export class BrokerSender implements BrokerQueueOwner {
  readonly requestSizer: RequestSizer
  readonly isFlushing: BrokerQueueOwner['isFlushing']
  readonly #context: SenderContext
  readonly #broker: Broker
  /** `null` if `connectionsPerBroker` is a number. */
  readonly #scaler: ConnectionScaler | null
  readonly #high: BrokerQueue
  /** The first is on the broker's normal channel, and the others on its extra ones. */
  readonly #queues: BrokerQueue[]
  /** Partitions are dealt out in the order in which they came. Their own numbers may all be even on this broker. */
  readonly #turns = new WeakMap<PartitionSequencer, number>()
  #partitionCount = 0
  #answeredAtMs = 0
  readonly #idleAlarm = new Alarm(() => this.#checkIdle())

  constructor(context: SenderContext, broker: Broker, isFlushing: BrokerQueueOwner['isFlushing']) {
    const { settings, host } = context.runtime
    this.requestSizer = new RequestSizer(settings.requestTimeoutMs)
    this.isFlushing = isFlushing
    this.#context = context
    this.#broker = broker
    // With `acks: 0` nothing shows when a partition's last request has arrived, so it could not move and keep its order.
    const wanted = settings.acks === 0 ? 1 : settings.connectionsPerBroker
    this.#scaler = wanted === 'auto' ? new ConnectionScaler(host) : null
    this.#high = this.#queueOn(broker.high, 'high')
    this.#queues = [this.#queueOn(broker.normal, 'normal')]
    if (wanted !== 'auto') this.#resize(wanted)
  }

  /** A further connection may be refused, as by a quota, so its partitions use the first until it is open. */
  queueFor(sequencer: PartitionSequencer): BrokerQueue {
    if (sequencer.queue.topic.settings.highPriority) return this.#high
    let turn = this.#turns.get(sequencer)
    if (turn === undefined) {
      turn = this.#partitionCount++
      this.#turns.set(sequencer, turn)
    }
    const [first] = this.#queues
    const queue = this.#queues[turn % this.#queues.length]
    return queue === first || (first.channel.failures === 0 && queue.channel.demand() !== null) ? queue : first
  }

  answered(queue: BrokerQueue, answer: Answer): void {
    if (this.#scaler === null || queue === this.#high) return
    this.#answeredAtMs = this.#context.runtime.scheduler.nowMs
    this.#scaler.answered(answer, this.#answeredAtMs, this.#partitionCount)
    if (this.#scaler.count !== this.#queues.length) this.#follow(this.#scaler)
  }

  lost(): void {
    this.#scaler?.interrupted()
  }

  #checkIdle(): void {
    const scaler = this.#scaler as ConnectionScaler
    const { nowMs } = this.#context.runtime.scheduler
    if (nowMs - this.#answeredAtMs >= CALM_MS && this.#queues.every(({ pacer }) => pacer.inFlight === 0))
      scaler.idle(nowMs)
    this.#follow(scaler)
  }

  #follow({ count }: ConnectionScaler): void {
    const { scheduler, host } = this.#context.runtime
    if (count !== this.#queues.length) host.reached?.('connections-changed')
    this.#resize(count)
    scheduler.set(this.#idleAlarm, count > 1 ? scheduler.nowMs + CALM_MS : NEVER)
  }

  #resize(count: number): void {
    const channels = this.#context.brokers.setExtraChannels(this.#broker, count - 1)
    for (const queue of this.#queues.splice(count)) queue.wakeAll()
    for (const channel of channels.slice(this.#queues.length - 1)) this.#queues.push(this.#queueOn(channel, 'extra'))
  }

  #queueOn(channel: BrokerChannel, kind: BrokerQueue['kind']): BrokerQueue {
    return new BrokerQueue(this.#context, this, channel, kind)
  }
}
