import { finished } from 'node:stream/promises'
import type { ProducerError } from '../../lib/api/errors.ts'
import type { BatchHandler, ProducerOptions } from '../../lib/api/options.ts'
import type { BatchReport, ProducerRecord } from '../../lib/api/records.ts'
import { HostedProducer } from '../../lib/producer/producer.ts'
import type { Scope } from '../../lib/producer/scope.ts'
import type { VirtualHost } from '../support/virtual-host.ts'
import { Acceptance } from './acceptance.ts'
import type { Dice } from './dice.ts'
import { clientIdOf } from './history.ts'
import { type Claim, type Entry, showClaim, showError, type TransactionEntry } from './ledger.ts'
import { enlarge, makeUp, type TopicPartition } from './make-up.ts'
import type { Callback, ScopePlan } from './plan.ts'
import type { Stage } from './stage.ts'
import { Stalls } from './stalls.ts'

/** Each call back in can cause more, so a producer gets only this many. */
const MAX_CALLS_BACK_IN = 30

/** A scope or a transaction, as the ledger knows it. */
export interface Outlet {
  readonly scope: Scope
  readonly plan: ScopePlan
  readonly transaction: TransactionEntry | null
  readonly signal?: AbortSignal
  /** Written or sent since the last flush was called. */
  unflushed: Entry[]
}

/** One producer in a process of its own. It makes up records, and writes all that it is told in the ledger. */
export class Client {
  readonly producer: HostedProducer
  readonly host: VirtualHost
  readonly stalls: Stalls
  readonly dice: Dice
  readonly number: number
  /** Where user code may send when it calls back in. */
  outlets: readonly Outlet[] = []
  /** On the cluster's clock: when `close` was called. */
  closedAtMs = Infinity
  readonly #stage: Stage
  readonly #acceptance: Acceptance
  readonly #calls: Promise<unknown>[] = []
  #callsBackIn = 0

  constructor(stage: Stage, overrides: Partial<ProducerOptions> = {}) {
    const { plan, world, ledger, clients } = stage
    const number = clients.length
    this.#stage = stage
    this.number = number
    this.dice = stage.newDice()
    const options = { ...plan.options, ...this.#callbacks(), clientId: clientIdOf(number), ...overrides }
    this.host = Object.assign(world.newHost(options, plan.host), { reached: (branch: string) => stage.reach(branch) })
    this.stalls = new Stalls(this.host, world.clock)
    this.producer = new HostedProducer(options, () => this.host)
    this.#acceptance = new Acceptance(ledger, () => this.producer.stats().records.accepted)
    this.producer.on('batch', (event) => {
      ledger.settlements.push({ ...event, producer: number, atMs: world.clock.nowMs() })
      this.#callBackIn('listener')
    })
    if (plan.callbacks.includes('interceptor')) this.producer.intercept(({ context }) => this.#intercept(context))
    clients.push(this)
  }

  /** On the host's own timers, as the caller stalls with its process. */
  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.host.startTimer(delayMs, resolve))
  }

  /** Has `settled` wait for a call, which must not reject. */
  track(call: Promise<unknown>): void {
    this.#calls.push(call)
  }

  async settled(): Promise<void> {
    while (this.#calls.length > 0) await Promise.all(this.#calls.splice(0))
  }

  handlerFor({ handler }: ScopePlan): BatchHandler | undefined {
    if (handler === 'none') return undefined
    return (reports) => {
      for (const report of reports) this.#takeReport(report, handler === 'quick')
      this.#callBackIn('handler')
      return handler === 'slow' ? this.sleep(this.dice.scaled(1, 50)) : undefined
    }
  }

  /** Offers one record by `write` or `send`. One of a given size is part of a flood. */
  offer(outlet: Outlet, valueBytes?: number): void {
    if (valueBytes !== undefined || this.dice.chance(0.5)) this.#write(outlet, valueBytes)
    else this.#send(outlet, this.#enter(outlet, 'send'), this.dice.chance(this.#stage.plan.isPatient ? 0 : 0.04))
  }

  /** Sends a sound record to one partition, and says whether it was stored. */
  probe(outlet: Outlet, place: TopicPartition): Promise<boolean> {
    return this.#send(outlet, this.#enter(outlet, 'send', place), false)
  }

  /** A flush that resolves vouches for its scope's records since the last. */
  flush(outlet: Outlet): Promise<void> {
    const covered = outlet.unflushed
    outlet.unflushed = []
    return outlet.scope.flush().then(
      () => {
        if (outlet.plan.failureMode !== 'drop' || outlet.transaction !== null) this.#vouchFor(covered)
      },
      (error: ProducerError) =>
        this.#stage.ledger.require(error.code === 'FLUSH_FAILED', () => `a flush rejected with ${showError(error)}`),
    )
  }

  async sendAll(outlet: Outlet, length: number): Promise<void> {
    const pulled: Entry[] = []
    const { count } = await outlet.scope.sendAll(this.#source(outlet, length, pulled)).catch((error) => error)
    this.#vouchFor(pulled.slice(0, count ?? 0))
  }

  /** Writes one object and one buffer over and over, with other calls in between, and does not always wait for room. */
  async stream(outlet: Outlet, length: number): Promise<void> {
    const stream = outlet.scope.stream()
    const isWhole = finished(stream).then(
      () => true,
      () => false,
    )
    const written: Entry[] = []
    const reused: ProducerRecord = { topic: '', value: null }
    while (written.length < length && !stream.destroyed) {
      const entry = this.#enter(outlet, 'stream')
      const value = Buffer.from(entry.record.value)
      written.push(entry)
      stream.write(Object.assign(reused, entry.record, { value }))
      this.#acceptance.end(entry)
      value.fill(0xdd)
      if (this.dice.chance(0.1)) this.offer(outlet)
      if (this.dice.chance(0.2)) await this.sleep(this.dice.int(0, this.#stage.plan.burstGapMs))
    }
    stream.end()
    if (await isWhole) this.#vouchFor(written)
  }

  async close(timeoutMs: number | undefined): Promise<void> {
    const { ledger, trace, world } = this.#stage
    await this.sleep(0)
    trace?.(`  producer ${this.number} is to close`)
    this.closedAtMs = Math.min(this.closedAtMs, world.clock.nowMs())
    await this.producer.close({ timeoutMs }).catch((error: ProducerError) => {
      ledger.require(error.code === 'FLUSH_FAILED', () => `close rejected with ${showError(error)}`)
    })
    await this.settled()
  }

  /** The options through which the producer runs user code. */
  #callbacks(): ProducerOptions {
    const { plan, world, trace } = this.#stage
    const log = (line: string): void => {
      trace?.(`  producer ${this.number} logs: ${line}`)
      this.#callBackIn('logger')
    }
    const callbacks: ProducerOptions = {
      brokers: () => world.cluster.brokers,
      failureMode: plan.scopes[0].failureMode,
      onBatches: this.handlerFor(plan.scopes[0]),
      logger: { debug: log, info: log, warn: log, error: log },
    }
    if (plan.callbacks.includes('serializer')) callbacks.serializers = { value: (it) => this.#pass('serializer', it) }
    if (plan.callbacks.includes('partitioner')) {
      callbacks.partitioner = ({ value }, { length }) => this.#pass('partitioner', (value?.length ?? 0) % length)
    }
    return callbacks
  }

  #intercept(context: unknown): ReturnType<Parameters<HostedProducer['intercept']>[0]> {
    const entry = this.#stage.ledger.entries[context as number]
    entry.hooks++
    this.#callBackIn('interceptor')
    return {
      onSettled: (error, delivery) => {
        const { partition, offset } = delivery ?? {}
        this.#claim(entry, { source: 'hook', error: error ?? undefined, partition, offset })
        this.#callBackIn('interceptor')
      },
    }
  }

  #pass<Value>(from: Callback, value: Value): Value {
    this.#callBackIn(from)
    return value
  }

  /** Now and then, user code that the producer is running sends or flushes. */
  #callBackIn(from: Callback): void {
    const { plan, weather } = this.#stage
    if (!plan.callbacks.includes(from) || !weather.isStormy || this.outlets.length === 0) return
    if (this.#callsBackIn >= MAX_CALLS_BACK_IN || !this.dice.chance(0.1)) return
    this.#callsBackIn++
    this.#stage.reach(`call back in: ${from}`)
    const outlet = this.dice.pick(this.outlets)
    if (this.dice.chance(0.6)) this.offer(outlet)
    else this.track(this.flush(outlet))
  }

  /** Enters a record in the ledger. It must be offered at once. */
  #enter(
    { plan: scope, transaction, signal }: Outlet,
    route: Entry['route'],
    place?: TopicPartition,
    valueBytes?: number,
  ): Entry {
    const { plan, ledger, world, trace } = this.#stage
    const id = ledger.entries.length
    const usual = makeUp(this.dice, plan, id, this.host.wallClockMs(), place)
    const record = valueBytes === undefined ? usual : enlarge(usual, valueBytes)
    const { topic, partition } = record
    const topicTimeoutMs = plan.options.topics?.[topic]?.deliveryTimeoutMs ?? plan.options.deliveryTimeoutMs
    const entry: Entry = {
      id,
      record,
      scope,
      timeoutMs: scope.deliveryTimeoutMs ?? topicTimeoutMs,
      offeredAtMs: world.clock.nowMs(),
      host: { nowMs: this.host.nowMs(), stalledMs: this.stalls.totalMs },
      unseenMs: this.stalls.justEndedMs,
      producer: this.number,
      transaction,
      route,
      signals: signal ? [signal] : [],
      isAccepted: false,
      lastNestedId: id,
      hooks: 0,
      claims: [],
    }
    ledger.entries.push(entry)
    this.#acceptance.begin(entry)
    const whose = `producer ${this.number}, scope ${plan.scopes.indexOf(scope)}`
    trace?.(`  #${id} is offered by ${route} for ${topic}/${partition ?? 'any'} (${whose})`)
    return entry
  }

  /** The record as the producer gets it. */
  #present({ record }: Entry): ProducerRecord {
    // Only bytes can be borrowed.
    if (this.#stage.plan.options.copyValues === false) return { ...record, value: Buffer.from(record.value) }
    if (!this.#stage.plan.callbacks.includes('getter')) return record
    const field = this.dice.pick(['topic', 'partition', 'key', 'value', 'timestamp', 'headers'])
    return Object.defineProperty({ ...record }, field, { get: () => this.#pass('getter', record[field]) })
  }

  *#source(outlet: Outlet, length: number, pulled: Entry[]): Iterable<ProducerRecord> {
    while (pulled.length < length) {
      const entry = this.#enter(outlet, 'sendAll')
      pulled.push(entry)
      // The source is not resumed at once if `sendAll` has to wait for room.
      queueMicrotask(() => this.#acceptance.end(entry))
      yield this.#present(entry)
      this.#acceptance.end(entry)
    }
  }

  #send(outlet: Outlet, entry: Entry, aborts: boolean): Promise<boolean> {
    const controller = aborts ? new AbortController() : undefined
    const sent = outlet.scope.send(this.#present(entry), { signal: controller?.signal }).then(
      ({ partition, offset }) => this.#claim(entry, { source: 'send', partition, offset }),
      (error: ProducerError) => this.#claim(entry, { source: entry.isAccepted ? 'send' : 'refusal', error }),
    )
    this.#offered(outlet, entry)
    this.track(sent)
    if (controller) {
      entry.signals.push(controller.signal)
      this.track(this.sleep(this.dice.scaled(1, 100) - 1).then(() => controller.abort()))
    }
    return sent
  }

  #write(outlet: Outlet, valueBytes?: number): void {
    const entry = this.#enter(outlet, 'write', undefined, valueBytes)
    try {
      if (!outlet.scope.write(this.#present(entry))) this.track(outlet.scope.drained(entry.record.topic))
    } catch (error) {
      this.#claim(entry, { source: 'refusal', error: error as ProducerError })
    }
    this.#offered(outlet, entry)
  }

  #offered(outlet: Outlet, entry: Entry): void {
    this.#acceptance.end(entry)
    if (entry.isAccepted) outlet.unflushed.push(entry)
  }

  #vouchFor(entries: readonly Entry[]): void {
    for (const entry of entries) this.#claim(entry, { source: 'checkpoint' }, false)
  }

  /** Returns whether the record is said to be stored. */
  #claim(entry: Entry, claim: Claim, isTimely = true): boolean {
    const { world, trace } = this.#stage
    const { source, error, partition = error?.partition, offset } = claim
    const afterMs = this.host.nowMs() - entry.host.nowMs
    const stalledMs = this.stalls.totalMs - entry.host.stalledMs
    entry.claims.push({ source, error, partition, offset, atMs: world.clock.nowMs(), afterMs, stalledMs, isTimely })
    trace?.(`  #${entry.id} ${showClaim(claim)}`)
    return error === undefined
  }

  #takeReport(report: BatchReport, isQuick: boolean): void {
    const { ledger } = this.#stage
    const { partition, baseOffset, error, contexts, count } = report
    const entries = contexts.map((id) => ledger.entries[id as number])
    ledger.require(entries.length === count, () => `a report of ${count} records has ${entries.length} contexts`)
    const returned = error && report.records()
    // Records that were acknowledged carry their transaction's error, and the producer has no copy of them.
    const isKept = returned !== undefined && (returned.length > 0 || entries[0].transaction === null)
    for (const [index, entry] of entries.entries()) {
      const offset = baseOffset === null ? null : baseOffset + BigInt(index)
      this.#claim(entry, { source: 'report', error, partition, offset }, isQuick && entry.transaction === null)
      const isIntact = !isKept || String(returned[index]?.value) === entry.record.value
      ledger.require(isIntact, () => `#${entry.id} came back changed from records()`)
    }
  }
}
