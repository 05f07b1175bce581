import { ProducerError } from '../../lib/errors.ts'
import type { FaultDetail } from '../../lib/testing/faults.ts'
import type { SeenRequest } from '../../lib/testing/requests.ts'
import type { VirtualCluster } from '../support/virtual-cluster.ts'
import type { VirtualHost } from '../support/virtual-host.ts'
import type { VirtualNetwork } from '../support/virtual-network.ts'
import type { Dice } from './dice.ts'
import { FAULTS, type FaultKind, type FaultName } from './faults.ts'
import type { Logs } from './logs.ts'
import type { Plan } from './plan.ts'
import type { Stage } from './stage.ts'
import { showReply, showRequest } from './trace.ts'

/** No seed needs nearly this many. More means that something is retried without a pause, or without end. */
const MAX_REQUESTS = 20_000
/** Once faults have stopped, every delayed request has been acted on and every stall is over by then. */
export const AFTERMATH_MS = 2000

/** Lets the plan's faults loose, and ends them. */
export class Weather {
  readonly cluster: VirtualCluster
  readonly network: VirtualNetwork
  readonly dice: Dice
  readonly logs: Logs
  /** By topic; 0 while it is deleted. */
  readonly partitionCounts = new Map<string, number>()
  readonly stoppedBrokers = new Set<number>()
  readonly transactionalIds = new Set<string>()
  /** The host that stalls strike. */
  host: VirtualHost | null = null
  isStormy = false
  /** The length of every stall so far, the current one included. */
  stalledMs = 0
  readonly #stage: Stage
  readonly #plan: Plan
  readonly #endings = new Set<() => void>()
  /** By request count: the held requests to be let go just before that one is read. */
  readonly #releases = new Map<number, () => void>()
  #requests = 0
  #producesInStorm = 0
  #stalledUntilMs = 0
  #cancelNext = (): void => {}

  constructor(stage: Stage) {
    this.#stage = stage
    this.#plan = stage.plan
    this.cluster = stage.world.cluster
    this.network = stage.world.network
    this.dice = stage.newDice()
    this.logs = stage.logs
    for (const [topic, { partitions }] of Object.entries(stage.plan.topics)) this.partitionCounts.set(topic, partitions)
    const strikes = this.#faultsThat('strike')
    this.cluster.onRequest((request) => this.#meet(request, strikes))
  }

  startStorm(): void {
    const events = this.#faultsThat('happen')
    const planNext = (): void => {
      this.#cancelNext = this.after(this.dice.int(1, this.#plan.faultGapMs), () => {
        FAULTS[this.#choose(events)].happen?.(this)
        planNext()
      })
    }
    this.isStormy = true
    this.#producesInStorm = 0
    this.#stage.trace?.('storm begins')
    if (events.length > 0) planNext()
  }

  endStorm(): void {
    if (!this.isStormy) return
    this.isStormy = false
    this.#stage.trace?.('storm ends')
    this.#cancelNext()
    this.network.heal()
    for (const end of this.#endings) end()
  }

  /** One of the plan's faults for an idle producer, if it has any. */
  drawIdleFault(): (() => void) | null {
    const names = this.#faultsThat('whileIdle')
    return names.length === 0 ? null : () => FAULTS[this.#choose(names)].whileIdle?.(this)
  }

  someBroker(): number {
    return this.dice.int(1, this.#plan.cluster.brokers)
  }

  /** One broker, or `undefined` for all. */
  someBrokers(): number | undefined {
    return this.dice.maybe(0.7, this.someBroker())
  }

  somePartition(): [topic: string, partition: number] {
    const [topic, count] = this.dice.pick([...this.partitionCounts])
    return [topic, this.dice.int(0, Math.max(0, count - 1))]
  }

  after(delayMs: number, task: () => void): () => void {
    return this.#stage.world.clock.startTimer(delayMs, task)
  }

  /** Runs `end` after a while, or when the storm ends. Returns a function that runs it now. */
  endLater(end: () => void, delayMs = this.dice.scaled(5, this.#plan.faultGapMs * 4)): () => void {
    const once = (): void => {
      if (this.#endings.delete(once)) end()
    }
    this.#endings.add(once)
    this.after(delayMs, once)
    return once
  }

  /** Lets a held request go among the next few others, which is where it does the most harm, or after a while. */
  releaseLater(what: string, release: () => void): void {
    const releaseNow = this.endLater(() => {
      this.#stage.trace?.(`the held ${what} is let go`)
      release()
    }, 1500)
    this.#releases.set(this.#requests + this.dice.int(1, 20), releaseNow)
  }

  stall(durationMs: number, freezes: boolean): void {
    const nowMs = this.#stage.world.clock.nowMs()
    if (nowMs <= this.#stalledUntilMs) return
    this.#stalledUntilMs = nowMs + durationMs
    this.stalledMs += durationMs
    if (freezes) this.host?.freeze(durationMs)
    else this.host?.stall(durationMs)
  }

  /** Returns a function that creates it anew. */
  deleteTopic(topic: string): () => void {
    const rules = this.#plan.topics[topic]
    this.logs.keep(topic)
    this.cluster.deleteTopic(topic)
    this.partitionCounts.set(topic, 0)
    return () => {
      this.cluster.createTopic(topic, rules)
      this.partitionCounts.set(topic, rules.partitions)
    }
  }

  expireTransactions(): void {
    for (const id of this.transactionalIds) {
      try {
        this.cluster.expireTransaction(id)
      } catch (thrown) {
        if (!(thrown instanceof ProducerError && thrown.code === 'INVALID_STATE')) throw thrown
      }
    }
  }

  #faultsThat(hook: keyof FaultKind): FaultName[] {
    return this.#plan.faults.filter((name) => FAULTS[name][hook] !== undefined)
  }

  #choose(names: readonly FaultName[]): FaultName {
    const name = this.dice.pick(names)
    this.#stage.reach(`fault: ${name}`)
    return name
  }

  #meet(request: SeenRequest, strikes: readonly FaultName[]): FaultDetail | undefined {
    const { trace } = this.#stage
    if (++this.#requests > MAX_REQUESTS) throw new Error(`over ${MAX_REQUESTS} requests: a retry without pause or end`)
    this.#releases.get(this.#requests)?.()
    trace?.(showRequest(request))
    let fault: FaultDetail | undefined
    // The first writes after a calm, and the end of a transaction, are the moments at which most can go wrong.
    const isDelicate = request.api === 'EndTxn' || (request.api === 'Produce' && this.#producesInStorm++ < 3)
    if (this.isStormy && strikes.length > 0 && this.dice.chance(isDelicate ? 0.3 : this.#plan.requestFaultChance)) {
      const name = this.dice.pick(strikes)
      fault = FAULTS[name].strike?.(this, request)
      if (fault !== undefined) this.#stage.reach(`fault: ${name}`, fault)
    }
    if (trace === null) return fault
    const editReply: FaultDetail['editReply'] = (body) => {
      fault?.editReply?.(body)
      trace(showReply(request, body))
    }
    return { ...fault, editReply }
  }
}
