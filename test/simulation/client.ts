import type { ProducerError } from '../../lib/errors.ts'
import type { BatchHandler, ProducerOptions } from '../../lib/options.ts'
import { HostedProducer } from '../../lib/producer.ts'
import type { BatchReport } from '../../lib/records.ts'
import type { Scope } from '../../lib/scopes/scope.ts'
import { seededRandom } from '../support/virtual-clock.ts'
import type { VirtualHost } from '../support/virtual-host.ts'
import { Dice } from './dice.ts'
import { type Claim, type Entry, showClaim, type TransactionEntry } from './ledger.ts'
import type { ScopePlan } from './plan.ts'
import type { Stage } from './stage.ts'

const letters = new Dice(seededRandom(0))
const FILLER = Array.from({ length: 24_000 }, () => String.fromCharCode(letters.int(97, 122))).join('')
const HOUR_MS = 3_600_000
const FLAWS = ['size', 'key', 'time', 'partition'] as const

/** A scope or a transaction, as the ledger knows it. */
export interface Outlet {
  readonly scope: Scope
  readonly plan: ScopePlan
  readonly transaction: TransactionEntry | null
  /** Written or sent since the last flush was called. */
  unflushed: Entry[]
}

/** One producer in a process of its own. It makes up records, and writes all that it is told in the ledger. */
export class Client {
  readonly producer: HostedProducer
  readonly host: VirtualHost
  readonly dice: Dice
  readonly number: number
  readonly #stage: Stage
  readonly #calls: Promise<unknown>[] = []

  constructor(stage: Stage, number: number, overrides: Partial<ProducerOptions> = {}) {
    const { plan, world, ledger } = stage
    const log = (line: string): void => stage.trace?.(`  producer ${number} logs: ${line}`)
    const error = (line: string): void => {
      ledger.require(!line.includes('internal error'), () => line)
      log(line)
    }
    const options = {
      ...plan.options,
      brokers: () => world.cluster.brokers,
      failureMode: plan.scopes[0].failureMode,
      onBatches: this.handlerFor(plan.scopes[0]),
      logger: { debug: log, info: log, warn: log, error },
      ...overrides,
    }
    this.#stage = stage
    this.number = number
    this.dice = stage.newDice()
    this.host = Object.assign(world.newHost(options, plan.host), { reached: (branch: string) => stage.reach(branch) })
    this.producer = new HostedProducer(options, () => this.host)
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
      return handler === 'slow' ? this.sleep(this.dice.scaled(1, 50)) : undefined
    }
  }

  /** Offers one record by `write` or `send`. */
  offer(outlet: Outlet): void {
    const entry = this.makeUp(outlet)
    if (this.dice.chance(0.5)) this.#write(outlet, entry)
    else this.send(outlet, entry, this.dice.chance(this.#stage.plan.isPatient ? 0 : 0.04))
    outlet.unflushed.push(entry)
  }

  /** Enters a record in the ledger. It must be offered at once. With `place`, it is a sound one for that partition. */
  makeUp({ plan: scope, transaction }: Outlet, place?: [topic: string, partition: number]): Entry {
    const { dice } = this
    const { plan, ledger, weather } = this.#stage
    const id = ledger.entries.length
    const topic = place?.[0] ?? dice.pick(Object.keys(plan.topics))
    const rules = plan.topics[topic]
    const flaw = place ? undefined : dice.maybe(plan.badRecordChance, dice.pick(FLAWS))
    const isLarge = plan.hasLargeRecords && !place && dice.chance(0.25)
    const size = isLarge ? (dice.maybe(0.1, 17_000) ?? 2200) : flaw === 'size' ? 1200 : dice.scaled(1, 150)
    const start = dice.int(0, 1000)
    const text = isLarge && dice.chance(0.5) ? 'long'.repeat(size / 4) : FILLER.slice(start, start + size)
    const ageMs = flaw === 'time' ? -2 * HOUR_MS : dice.maybe(0.01, 13 * HOUR_MS)
    const record = {
      topic,
      partition: flaw === 'partition' ? 50 : (place?.[1] ?? dice.maybe(0.4, dice.int(0, rules.partitions - 1))),
      key: flaw !== 'key' && (rules.compacted || dice.chance(0.5)) ? `key ${dice.int(0, 9)}` : null,
      value: `${id} ${dice.maybe(0.05, 'größe ') ?? ''}${text}`,
      timestamp: ageMs && this.host.wallClockMs() - ageMs,
      context: id,
    }
    const entry: Entry = {
      id,
      record,
      isBad: flaw !== undefined || (isLarge && plan.faults.includes('lowered size limit')),
      scope,
      timeoutMs:
        scope.deliveryTimeoutMs ?? plan.options.topics?.[topic]?.deliveryTimeoutMs ?? plan.options.deliveryTimeoutMs,
      offeredAtMs: this.host.nowMs(),
      stalledAtMs: weather.stalledMs,
      producer: this.number,
      transaction,
      accepted: 'perhaps',
      claims: [],
    }
    ledger.entries.push(entry)
    this.#stage.trace?.(
      `  #${id} is offered for ${topic}/${record.partition ?? 'any'} in scope ${plan.scopes.indexOf(scope)}${flaw ? `, with a bad ${flaw}` : ''}`,
    )
    return entry
  }

  send({ scope }: Outlet, entry: Entry, aborts = false): Promise<void> {
    const controller = aborts ? new AbortController() : undefined
    const sent = scope.send(entry.record, { signal: controller?.signal }).then(
      ({ partition, offset }) => this.claim(entry, { source: 'send', partition, offset }, true),
      (error: ProducerError) => {
        if (entry.accepted === 'yes') this.claim(entry, { source: 'send', error, partition: error.partition }, true)
        else this.#refused(entry, error)
      },
    )
    // A refusal rejects at the call, so its continuation runs before this one.
    queueMicrotask(() => {
      if (entry.accepted === 'perhaps') entry.accepted = 'yes'
    })
    this.track(sent)
    if (controller) this.track(this.sleep(this.dice.scaled(1, 100) - 1).then(() => controller.abort()))
    return sent
  }

  /** A flush that resolves vouches for its scope's records since the last. */
  flush(outlet: Outlet): Promise<void> {
    const covered = outlet.unflushed
    outlet.unflushed = []
    return outlet.scope.flush().then(
      () => {
        if (outlet.plan.failureMode === 'drop' && outlet.transaction === null) return
        for (const entry of covered) if (entry.accepted === 'yes') this.claim(entry, { source: 'checkpoint' })
      },
      (error: ProducerError) => {
        const isExpected = error.code === 'FLUSH_FAILED'
        this.#stage.ledger.require(isExpected, () => `a flush rejected with ${error.code}: ${error.message}`)
      },
    )
  }

  async sendAll(outlet: Outlet, length: number): Promise<void> {
    const pulled: Entry[] = []
    const makeUp = (): Entry => Object.assign(this.makeUp(outlet), { isFromSendAll: true })
    function* records(): Iterable<Entry['record']> {
      while (pulled.length < length) yield pulled[pulled.push(makeUp()) - 1].record
    }
    const { count } = await outlet.scope.sendAll(records()).catch((error: ProducerError) => error)
    for (const entry of pulled.slice(0, count ?? 0)) this.claim(entry, { source: 'checkpoint' })
  }

  claim(entry: Entry, claim: Claim, isTimely = false): void {
    const afterMs = this.host.nowMs() - entry.offeredAtMs
    const stalledMs = this.#stage.weather.stalledMs - entry.stalledAtMs
    if (claim.source !== 'refusal') entry.accepted = 'yes'
    const { source, error, partition, offset } = claim
    entry.claims.push({ source, error, partition, offset, afterMs: isTimely ? afterMs : undefined, stalledMs })
    this.#stage.trace?.(`  #${entry.id} ${showClaim(claim)}`)
  }

  #write({ scope, plan, transaction }: Outlet, entry: Entry): void {
    try {
      const hasRoom = scope.write(entry.record)
      if (plan.failureMode !== 'drop' || transaction !== null) entry.accepted = 'yes'
      if (!hasRoom) this.track(scope.drained(entry.record.topic))
    } catch (error) {
      this.#refused(entry, error as ProducerError)
    }
  }

  #refused(entry: Entry, error: ProducerError): void {
    entry.accepted = 'no'
    this.claim(entry, { source: 'refusal', error })
  }

  #takeReport(report: BatchReport, isTimely: boolean): void {
    const { ledger } = this.#stage
    const { partition, baseOffset, error, contexts, count } = report
    const entries = contexts.map((id) => ledger.entries[id as number])
    ledger.require(entries.length === count, () => `a report of ${count} records has ${entries.length} contexts`)
    const returned = error && report.records()
    // A transaction's reports come at its end, and acknowledged records then carry the transaction's own error.
    const isHeld = entries[0]?.transaction !== null
    if (isHeld && returned?.length === 0) {
      for (const entry of entries) this.claim(entry, { source: 'report', partition })
      return
    }
    for (const [index, entry] of entries.entries()) {
      const offset = baseOffset === null ? null : baseOffset + BigInt(index)
      this.claim(entry, { source: 'report', error, partition, offset }, isTimely && !isHeld)
      const isIntact = !returned || String(returned[index]?.value) === entry.record.value
      ledger.require(isIntact, () => `#${entry.id} came back changed from records()`)
    }
  }
}
