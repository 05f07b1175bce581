import { ProducerError } from '../../lib/api/errors.ts'
import type { FaultDetail } from '../../lib/testing/faults.ts'
import type { ClusterInspector } from '../../lib/testing/inspector.ts'
import type { SeenRequest } from '../../lib/testing/requests.ts'
import type { VirtualCluster } from '../support/virtual-cluster.ts'
import type { VirtualNetwork } from '../support/virtual-network.ts'
import type { Dice } from './dice.ts'
import { FAULTS, type FaultKind, type FaultName } from './faults.ts'
import { type History, type Place, producerOf } from './history.ts'
import type { Plan } from './plan.ts'
import type { Stage } from './stage.ts'
import { showReply, showRequest } from './trace.ts'

/** No seed needs nearly this many. More means that something is retried without a pause, or without end. */
const MAX_REQUESTS = 20_000
/** Once faults have stopped, every delayed request has been acted on and every stall is over by then. */
export const AFTERMATH_MS = 2000

/** Lets the plan's faults loose, and ends them. */
export class Weather {
  readonly plan: Plan
  readonly cluster: VirtualCluster
  readonly network: VirtualNetwork
  readonly dice: Dice
  readonly history: History
  /** By topic; 0 while it is deleted. */
  readonly partitionCounts = new Map<string, number>()
  readonly stoppedBrokers = new Set<number>()
  readonly transactionalIds = new Set<string>()
  /** The clusters that have been replaced, oldest first. */
  readonly formerClusters: ClusterInspector[] = []
  /** The connections on which Metadata lists no broker, for as long as they last. */
  readonly ignorantConnections = new Set<number>()
  /** The one broker that may be cut off from the controller for good. */
  readonly strayBroker: number | undefined
  isStormy = false
  readonly #stage: Stage
  readonly #recreated = new Set<string>()
  readonly #endings = new Set<() => void>()
  /** By request count: the held requests to be let go just before that one is read. */
  readonly #releases = new Map<number, () => void>()
  #requests = 0
  #producesInStorm = 0
  #cancelNext = (): void => {}

  constructor(stage: Stage) {
    this.#stage = stage
    this.plan = stage.plan
    this.cluster = stage.world.cluster
    this.network = stage.world.network
    this.dice = stage.newDice()
    this.history = stage.history
    for (const [topic, { partitions }] of Object.entries(stage.plan.topics)) this.partitionCounts.set(topic, partitions)
    this.strayBroker = stage.plan.cluster.brokers > 1 ? this.someBroker() : undefined
    const strikes = this.#faultsThat('strike')
    this.cluster.onRequest((request) => this.#meet(request, strikes))
  }

  startStorm(): void {
    const events = this.#faultsThat('happen')
    const planNext = (): void => {
      this.#cancelNext = this.after(this.dice.int(1, this.plan.faultGapMs), () => {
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
    this.#relieveStrayBroker()
  }

  /** One of the plan's faults for an idle producer, if it has any. */
  drawIdleFault(): (() => void) | null {
    const names = this.#faultsThat('whileIdle')
    return names.length === 0 ? null : () => FAULTS[this.#choose(names)].whileIdle?.(this)
  }

  someBroker(): number {
    return this.dice.int(1, this.plan.cluster.brokers)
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
  endLater(end: () => void, delayMs = this.dice.scaled(5, this.plan.faultGapMs * 4)): () => void {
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
    const running = this.#stage.clients.filter(({ producer }) => producer.state !== 'stopped')
    if (running.length > 0) this.dice.pick(running).stalls.strike(durationMs, freezes)
  }

  /** Returns a function that creates it anew. */
  deleteTopic(topic: string): () => void {
    const rules = this.plan.topics[topic]
    this.cluster.deleteTopic(topic)
    this.partitionCounts.set(topic, 0)
    this.noteLoss({ topic })
    return () => {
      this.history.note({ kind: 'forgotten', topic })
      this.cluster.createTopic(topic, rules)
      this.partitionCounts.set(topic, rules.partitions)
      this.#recreated.add(topic)
      if (!this.isStormy) this.#relieveStrayBroker()
    }
  }

  /** Puts an empty cluster at the same addresses. What was wrong with the old one goes with it. */
  replaceCluster(clusterId: string | undefined): void {
    for (const end of this.#endings) end()
    this.formerClusters.push(this.cluster.replace(clusterId === undefined ? {} : { clusterId }))
    for (const [topic, { partitions }] of Object.entries(this.plan.topics)) this.partitionCounts.set(topic, partitions)
    this.noteLoss({})
    this.history.note({ kind: 'replaced' })
  }

  /** Records have been lost here, and with them what the brokers knew of their producers. */
  noteLoss(place: Place): void {
    this.#stage.logs.noteLosses()
    this.history.note({ kind: 'forgotten', ...place })
    this.history.note({ kind: 'loss' })
  }

  expireTransactions(): void {
    for (const id of this.transactionalIds) {
      try {
        this.cluster.expireTransaction(id)
        this.history.note({ kind: 'early abort' })
      } catch (thrown) {
        if (!(thrown instanceof ProducerError && thrown.code === 'INVALID_STATE')) throw thrown
      }
    }
  }

  /** A broker cannot go on leading a topic that it has never heard of, so the controller gives that to another. */
  #relieveStrayBroker(): void {
    const { cluster, strayBroker } = this
    for (const topic of this.#recreated) {
      for (let partition = 0; partition < (this.partitionCounts.get(topic) as number); partition++) {
        if (cluster.leaderOf(topic, partition) === strayBroker)
          cluster.moveLeader(topic, partition, strayBroker === 1 ? 2 : 1)
      }
    }
  }

  #faultsThat(hook: keyof FaultKind): FaultName[] {
    return this.plan.faults.filter((name) => FAULTS[name][hook] !== undefined)
  }

  #choose(names: readonly FaultName[]): FaultName {
    const name = this.dice.pick(names)
    this.#stage.reach(`fault: ${name}`)
    return name
  }

  /** The faults that outlast a storm. */
  #standingFault(request: SeenRequest): FaultDetail | undefined {
    if (request.api === 'Metadata' && this.ignorantConnections.has(request.connection.id)) {
      return { error: 'UNKNOWN_TOPIC_OR_PARTITION', editReply: (body) => Object.assign(body, { brokers: [] }) }
    }
    if (request.sizeBytes > (this.plan.flood?.requestLimitBytes ?? Infinity)) return { drop: 'disconnect' }
    if (request.sizeBytes <= this.plan.hangUpBytes) return undefined
    for (const batch of request.batches) this.history.note({ kind: 'hang-up', producer: producerOf(request), batch })
    return { drop: 'disconnect' }
  }

  #meet(request: SeenRequest, strikes: readonly FaultName[]): FaultDetail | undefined {
    const { trace } = this.#stage
    if (++this.#requests > MAX_REQUESTS) throw new Error(`over ${MAX_REQUESTS} requests: a retry without pause or end`)
    this.#releases.get(this.#requests)?.()
    trace?.(showRequest(request))
    let fault = this.#standingFault(request)
    // The first writes after a calm, and the end of a transaction, are the moments at which most can go wrong.
    const isDelicate = request.api === 'EndTxn' || (request.api === 'Produce' && this.#producesInStorm++ < 3)
    const chance = isDelicate ? 0.3 : this.plan.requestFaultChance
    if (fault === undefined && this.isStormy && strikes.length > 0 && this.dice.chance(chance)) {
      const name = this.dice.pick(strikes)
      fault = FAULTS[name].strike?.(this, request)
      if (fault !== undefined) this.#stage.reach(`fault: ${name}`, fault)
    }
    if (request.api === 'Produce' && this.plan.flood) fault ??= { replyDelayMs: this.plan.flood.commitMs }
    if (trace === null) return fault
    const editReply: FaultDetail['editReply'] = (body) => {
      fault?.editReply?.(body)
      trace(showReply(request, body))
    }
    return { ...fault, editReply }
  }
}
