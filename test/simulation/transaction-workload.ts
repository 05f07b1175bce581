import { ProducerError } from '../../lib/errors.ts'
import type { Transaction } from '../../lib/transaction.ts'
import { Client, type Outlet } from './client.ts'
import type { FaultName } from './faults.ts'
import type { TransactionEntry } from './ledger.ts'
import { CONSUMED_TOPIC, type Plan, TRANSACTIONAL_ID } from './plan.ts'
import type { Stage } from './stage.ts'
import type { Workload } from './workload.ts'

export const GROUP = 'consumers'
/** A link that was lost in the storm shows only when it is next used, and may cost a transaction its deadline. */
const MAX_RECOVERY_ATTEMPTS = 30
/** The faults under which a request can be handled after its connection has died. */
const DELAYS: readonly FaultName[] = [
  'request from a dead connection',
  'slow broker',
  'black hole',
  'broker stops reading',
  'throttle',
  'slow link',
]

/** Whether a leader asks the coordinator before it takes a transaction's first write. */
export function verifiesWrites({ cluster }: Plan): boolean {
  return cluster.profile === '3.9' || cluster.profile === '4.3'
}

/** One transaction after another. A producer that has stopped is replaced, as a supervisor would replace it. */
export class TransactionWorkload implements Workload {
  readonly clients: Client[] = []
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

  drain(): Promise<void> {
    return this.#client.settled()
  }

  async recover(places: readonly [string, number][]): Promise<void> {
    let error: ProducerError | undefined
    for (let attempt = 0; attempt < MAX_RECOVERY_ATTEMPTS; attempt++) {
      error = await this.#transact(async (outlet) => {
        for (const place of places) this.#client.send(outlet, this.#client.makeUp(outlet, place))
        return true
      })
      if (error === undefined) return
    }
    this.#stage.ledger.violations.push(`no transaction commits after the faults have stopped: ${error?.message}`)
  }

  #start(): Client {
    const { plan, weather } = this.#stage
    // Where writes are not verified, a dead producer's late write would join its successor's transaction (KIP-890).
    const transactionalId = verifiesWrites(plan) ? TRANSACTIONAL_ID : `${TRANSACTIONAL_ID}-${this.clients.length}`
    const client = new Client(this.#stage, this.clients.length, { transactionalId })
    weather.transactionalIds.add(transactionalId)
    weather.host = client.host
    this.clients.push(client)
    return client
  }

  /** `fill` says whether to commit. Gives the error, if there was one. */
  async #transact(
    fill: (outlet: Outlet, transaction: Transaction) => Promise<boolean>,
  ): Promise<ProducerError | undefined> {
    const { ledger, plan, trace } = this.#stage
    if (this.#client.producer.state === 'stopped') this.#client = this.#start()
    const client = this.#client
    await client.sleep(0)
    const transaction = await client.producer.beginTransaction().catch((error: ProducerError) => error)
    if (transaction instanceof ProducerError) return this.#failed('begin', transaction)
    const entry: TransactionEntry = {
      id: ledger.transactions.length + 1,
      outcome: 'aborted',
      sentOffsets: false,
      wasFenced: false,
    }
    ledger.transactions.push(entry)
    trace?.(`  transaction ${entry.id} begins on producer ${client.number}`)
    const commits = await fill(
      { scope: transaction, plan: plan.scopes[0], transaction: entry, unflushed: [] },
      transaction,
    )
    trace?.(`  transaction ${entry.id} is to ${commits ? 'commit' : 'abort'}`)
    try {
      await (commits ? transaction.commit() : transaction.abort())
      if (commits) entry.outcome = 'committed'
    } catch (thrown) {
      const error = thrown as ProducerError
      entry.error = error
      if (commits && error.outcome === 'unknown') entry.outcome = 'unknown'
      else if (commits)
        ledger.require(error.outcome === 'aborted', () => `a failed commit has no outcome: ${error.message}`)
    }
    this.#stage.reach(`transaction ${entry.outcome} under ${plan.cluster.profile === '4.3' ? 'v2' : 'v1'}`)
    return entry.error && this.#failed(`transaction ${entry.id}`, entry.error)
  }

  async #failed(what: string, error: ProducerError): Promise<ProducerError> {
    const { ledger, plan, trace } = this.#stage
    trace?.(`  ${what} fails with ${error.code}: ${error.message}`)
    if (error.code === 'FENCED') this.#stage.reach('fenced')
    ledger.require(
      !plan.isPatient || isUnavoidable(plan, error),
      () => `${what} failed for no cause: ${error.code}: ${error.message}`,
    )
    await this.#client.sleep(20)
    return error
  }

  async #fill(outlet: Outlet, transaction: Transaction): Promise<boolean> {
    const client = this.#client
    const { dice } = client
    const { plan } = this.#stage
    const entry = outlet.transaction as TransactionEntry
    for (let bursts = dice.int(0, 4); bursts > 0; bursts--) {
      for (let count = dice.scaled(1, 6); count > 0; count--) client.offer(outlet)
      if (dice.chance(0.2)) await client.flush(outlet)
      if (dice.chance(0.7)) await client.sleep(dice.int(0, plan.burstGapMs))
    }
    if (dice.chance(0.4)) {
      entry.sentOffsets = true
      const offsets = [{ topic: CONSUMED_TOPIC, partition: 0, nextOffset: BigInt(entry.id) }]
      const sent = transaction.sendOffsets({ groupId: GROUP, offsets }).catch(() => {})
      if (dice.chance(0.5)) await sent
    }
    if (plan.faults.includes('rival') && verifiesWrites(plan) && dice.chance(0.1)) await this.#meetRival(entry)
    return dice.chance(0.75)
  }

  async #meetRival(entry: TransactionEntry): Promise<void> {
    const rival = new Client(this.#stage, this.clients.length)
    this.clients.push(rival)
    this.#stage.reach('fault: rival')
    entry.wasFenced = await rival.producer.initTransactions().then(
      () => true,
      () => false,
    )
    await this.#client.sleep(0)
  }
}

/** The failures that Kafka's own rules force on a transaction, even if every fault passes. */
function isUnavoidable(plan: Plan, { code, kafkaCode, outcome, message }: ProducerError): boolean {
  const hasLateRequests = plan.faults.some((name) => DELAYS.includes(name))
  // A late InitProducerId or AddPartitionsToTxn fences the producer. Under v2 that costs only the open transaction.
  if (code === 'FENCED' || (plan.cluster.profile === '4.3' && message.includes('had already aborted')))
    return hasLateRequests
  // Under v1 a late InitProducerId can also wipe the record of a commit whose reply was lost.
  if (outcome === 'unknown' && kafkaCode === 'INVALID_TXN_STATE')
    return hasLateRequests && plan.cluster.profile !== '4.3'
  // An old broker cannot be made safe after a lost request.
  if (code === 'UNSUPPORTED' || code === 'STOPPED') return !verifiesWrites(plan)
  // A leader that verifies writes refuses sequences above that of a late one, until an abort.
  const mayLoseTrack = plan.faults.includes('forgotten producer') || (hasLateRequests && verifiesWrites(plan))
  return mayLoseTrack && /OUT_OF_ORDER_SEQUENCE_NUMBER|UNKNOWN_PRODUCER_ID/.test(message)
}
