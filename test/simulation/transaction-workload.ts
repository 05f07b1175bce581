import { ProducerError } from '../../lib/api/errors.ts'
import type { Transaction } from '../../lib/transactions/transactions.ts'
import { Client, type Outlet } from './client.ts'
import { showError, type TransactionEntry } from './ledger.ts'
import type { TopicPartition } from './make-up.ts'
import { CONSUMED_TOPIC, GROUP, TRANSACTIONAL_ID, usesTransactionsV2, verifiesWrites } from './plan.ts'
import type { Stage } from './stage.ts'
import type { Workload } from './workload.ts'

/** One transaction after another. A producer that has stopped is replaced, as a supervisor would replace it. */
export class TransactionWorkload implements Workload {
  readonly #stage: Stage
  #client: Client

  constructor(stage: Stage) {
    this.#stage = stage
    this.#client = this.#start()
  }

  async work(): Promise<void> {
    for (let count = this.#client.dice.int(2, 8); count > 0; count--) {
      await this.#transact((outlet, transaction) => this.#fill(outlet, transaction))
    }
  }

  async drain(): Promise<void> {
    await Promise.all(this.#stage.clients.map((client) => client.settled()))
  }

  async recover(places: readonly TopicPartition[], untilMs: number): Promise<void> {
    const fill = async (outlet: Outlet): Promise<boolean> => {
      for (const place of places) this.#client.probe(outlet, place)
      return true
    }
    while (this.#stage.world.clock.nowMs() <= untilMs) if (await this.#transact(fill)) return
  }

  #start(): Client {
    const { plan, weather, clients } = this.#stage
    // Where writes are not verified, a dead producer's late write would join its successor's transaction (KIP-890).
    const transactionalId = verifiesWrites(plan) ? TRANSACTIONAL_ID : `${TRANSACTIONAL_ID}-${clients.length}`
    weather.transactionalIds.add(transactionalId)
    return new Client(this.#stage, { transactionalId })
  }

  /** `fill` says whether to commit. Gives whether the transaction ended as it was meant to. */
  async #transact(fill: (outlet: Outlet, transaction: Transaction) => Promise<boolean>): Promise<boolean> {
    const { ledger, plan, trace, world } = this.#stage
    if (this.#client.producer.state === 'stopped') this.#client = this.#start()
    const client = this.#client
    await client.sleep(0)
    const askedAtMs = world.clock.nowMs()
    const transaction = await client.producer.beginTransaction().catch((error: ProducerError) => error)
    if (transaction instanceof ProducerError) return this.#failed('begin', transaction, askedAtMs)
    const entry = this.#enter(client)
    const outlet: Outlet = { scope: transaction, plan: plan.scopes[0], transaction: entry, unflushed: [] }
    client.outlets = [outlet]
    const commits = await fill(outlet, transaction)
    client.outlets = []
    entry.endCalledAtMs = world.clock.nowMs()
    trace?.(`  transaction ${entry.id} is to ${commits ? 'commit' : 'abort'}`)
    const error = await (commits ? transaction.commit() : transaction.abort()).catch((thrown: ProducerError) => thrown)
    if (commits && !error) entry.outcome = 'committed'
    else if (commits && error?.outcome === 'unknown') entry.outcome = 'unknown'
    else if (commits && error) {
      ledger.require(error.outcome === 'aborted', () => `a failed commit has no outcome: ${showError(error)}`)
    }
    this.#stage.reach(`transaction ${entry.outcome} under ${usesTransactionsV2(plan) ? 'v2' : 'v1'}`)
    return !error || this.#failed(`transaction ${entry.id}`, error, entry.beganAtMs)
  }

  #enter({ number: producer }: Client): TransactionEntry {
    const { ledger, trace, world } = this.#stage
    const beganAtMs = world.clock.nowMs()
    const previous = ledger.transactions.at(-1)
    if (previous?.producer === producer) previous.overAtMs = beganAtMs
    const id = ledger.transactions.length + 1
    const blank = { outcome: 'aborted', sentOffsets: false, wasFenced: false } as const
    const times = { beganAtMs, endCalledAtMs: Infinity, overAtMs: Infinity }
    trace?.(`  transaction ${id} begins on producer ${producer}`)
    return ledger.transactions[ledger.transactions.push({ id, producer, ...times, ...blank }) - 1]
  }

  async #failed(what: string, error: ProducerError, fromMs: number): Promise<false> {
    const { ledger, trace, world } = this.#stage
    trace?.(`  ${what} fails with ${showError(error)}`)
    if (error.code === 'FENCED') this.#stage.reach('fenced')
    ledger.failedCalls.push({ what, producer: this.#client.number, error, fromMs, untilMs: world.clock.nowMs() })
    await this.#client.sleep(20)
    return false
  }

  async #fill(outlet: Outlet, transaction: Transaction): Promise<boolean> {
    const client = this.#client
    const { dice } = client
    const { plan } = this.#stage
    const entry = outlet.transaction as TransactionEntry
    const rivalAt = dice.maybe(plan.faults.includes('rival') && verifiesWrites(plan) ? 0.15 : 0, dice.int(0, 2))
    for (let bursts = dice.int(0, 4); bursts > 0; bursts--) {
      if (bursts === rivalAt) client.track(this.#meetRival(entry))
      await this.#burst(outlet)
      if (dice.chance(0.2)) await client.flush(outlet)
      if (dice.chance(0.7)) await client.sleep(dice.int(0, plan.burstGapMs))
    }
    if (dice.chance(0.4)) {
      entry.sentOffsets = true
      const offsets = [{ topic: CONSUMED_TOPIC, partition: 0, nextOffset: BigInt(entry.id) }]
      const sent = transaction.sendOffsets({ groupId: GROUP, offsets }).catch(() => {})
      if (dice.chance(0.5)) await sent
    }
    if (rivalAt === 0) await this.#meetRival(entry).then(() => client.sleep(0))
    if (plan.faults.includes('transaction timeout') && dice.chance(0.1)) {
      this.#stage.reach('fault: transaction timeout')
      await client.sleep(plan.options.transactionTimeoutMs as number)
    }
    return dice.chance(0.75)
  }

  /** A stream that is not waited for may be unfinished at the commit, which must then fail. */
  async #burst(outlet: Outlet): Promise<void> {
    const client = this.#client
    const { dice } = client
    const length = dice.scaled(1, 6)
    const roll = dice.int(1, 25)
    if (roll === 1) await client.sendAll(outlet, length)
    else if (roll === 2) await client.stream(outlet, length)
    else if (roll === 3) client.track(client.stream(outlet, length))
    else for (let count = length; count > 0; count--) client.offer(outlet)
  }

  async #meetRival(entry: TransactionEntry): Promise<void> {
    const holder = this.#client
    if (holder.closedAtMs !== Infinity) return
    this.#stage.reach('fault: rival')
    const hasId = await new Client(this.#stage).producer.initTransactions().then(
      () => true,
      () => false,
    )
    entry.wasFenced = hasId && holder.outlets[0]?.transaction === entry
  }
}
