import type { Environment } from '../environment.ts'
import type { Settings } from '../options.ts'
import { markerBatch } from '../wire/batch.ts'
import { CODE } from '../wire/error-codes.ts'
import type { Group } from './group.ts'
import { Partition } from './partition.ts'

/** A coordinator keeps the last epoch back, to fence with. */
const EXHAUSTED_EPOCH = 32766
/** `transactional.id.expiration.ms`. */
export const ID_EXPIRY_MS = 7 * 24 * 3_600_000
/** `transaction.max.timeout.ms`. */
export const MAX_TIMEOUT_MS = 900_000

export interface Identity {
  readonly producerId: bigint
  readonly producerEpoch: number
}

export interface Claim extends Identity {
  readonly transactionalId: string
}

export interface Answer extends Partial<Identity> {
  readonly errorCode: number
}

/** Where markers go. A coordinator knows a partition by name, so one that is made anew stays in its transaction. */
interface Logs {
  partition(topic: string, index: number): Partition | undefined
  wakeFetches(): void
}

interface Transaction {
  producerId: bigint
  producerEpoch: number
  /** The identity whose holder may ask for the current one again, having missed the reply. */
  previous: Identity | null
  timeoutMs: number
  phase: 'empty' | 'open' | 'completing' | 'complete'
  /** The decision, while completing or complete. */
  commit: boolean
  readonly members: Set<Partition | Group>
  changedAtMs: number
  cancelTimer: () => void
}

function isSame(left: Identity | null, right: Identity): boolean {
  return left?.producerId === right.producerId && left.producerEpoch === right.producerEpoch
}

function identityOf({ producerId, producerEpoch }: Identity): Identity {
  return { producerId, producerEpoch }
}

/** The transaction coordinator, under both protocols (KIP-98 with KIP-360, and KIP-890). */
export class Transactions {
  readonly #settings: Settings
  readonly #environment: Environment
  readonly #logs: Logs
  readonly #byId = new Map<string, Transaction>()
  #nextProducerId = 1000n

  constructor(settings: Settings, environment: Environment, logs: Logs) {
    this.#settings = settings
    this.#environment = environment
    this.#logs = logs
  }

  newIdentity(): Identity {
    return { producerId: this.#nextProducerId++, producerEpoch: this.#settings.firstEpoch }
  }

  #find(transactionalId: string): Transaction | undefined {
    const found = this.#byId.get(transactionalId)
    if (found && found.members.size === 0 && this.#environment.nowMs() - found.changedAtMs >= ID_EXPIRY_MS) {
      this.#byId.delete(transactionalId)
      return undefined
    }
    return found
  }

  /** InitProducerId. A claim with an id of -1 starts from nothing, and fences every other holder. */
  initialise(claim: Claim, timeoutMs: number): Answer {
    const transaction = this.#find(claim.transactionalId) ?? null
    const changedAtMs = this.#environment.nowMs()
    if (!transaction) {
      const { producerId, producerEpoch } = this.newIdentity()
      const identity = { producerId, producerEpoch: Math.min(producerEpoch, EXHAUSTED_EPOCH) }
      const blank = { previous: null, commit: false, members: new Set<Partition>(), cancelTimer: () => {} }
      this.#byId.set(claim.transactionalId, { ...identity, ...blank, phase: 'empty', timeoutMs, changedAtMs })
      return { errorCode: CODE.NONE, ...identity }
    }
    const isFresh = claim.producerId === -1n
    const isRepeat = isSame(transaction.previous, claim)
    if (!isFresh && !isRepeat && claim.producerId !== transaction.producerId) return { errorCode: CODE.PRODUCER_FENCED }
    // As in Kafka, the epoch is not looked at first: even the rightful holder aborts its own transaction here.
    if (transaction.phase === 'open') {
      this.#fence(transaction)
      return { errorCode: CODE.CONCURRENT_TRANSACTIONS }
    }
    if (transaction.phase === 'completing') return { errorCode: CODE.CONCURRENT_TRANSACTIONS }
    if (!isRepeat) {
      if (!isFresh && this.#isFenced(transaction, claim)) return { errorCode: CODE.PRODUCER_FENCED }
      this.#bump(transaction, !isFresh)
    }
    Object.assign(transaction, { phase: 'empty', timeoutMs, changedAtMs })
    return { errorCode: CODE.NONE, ...identityOf(transaction) }
  }

  #isFenced(transaction: Transaction, claim: Identity): boolean {
    return claim.producerEpoch !== transaction.producerEpoch && this.#settings.breakRule !== 'fencing'
  }

  #bump(transaction: Transaction, mayRepeat: boolean): void {
    transaction.previous = mayRepeat ? identityOf(transaction) : null
    if (transaction.producerEpoch < EXHAUSTED_EPOCH) transaction.producerEpoch++
    else Object.assign(transaction, { producerId: this.#nextProducerId++, producerEpoch: 0 })
  }

  /** The claim's transaction, if it may grow now, or else an error code. */
  #writable(claim: Claim): Transaction | number {
    const transaction = this.#find(claim.transactionalId)
    if (transaction?.producerId !== claim.producerId) return CODE.INVALID_PRODUCER_ID_MAPPING
    if (this.#isFenced(transaction, claim)) return CODE.PRODUCER_FENCED
    return transaction.phase === 'completing' ? CODE.CONCURRENT_TRANSACTIONS : transaction
  }

  /** Adds partitions or a group. The first to be added opens the transaction and starts its timeout. */
  add(claim: Claim, members: readonly (Partition | Group)[]): number {
    const transaction = this.#writable(claim)
    if (typeof transaction === 'number') return transaction
    if (transaction.phase !== 'open') {
      transaction.phase = 'open'
      transaction.cancelTimer = this.#environment.startTimer(transaction.timeoutMs, () => this.#fence(transaction))
    }
    for (const member of members) transaction.members.add(member)
    return CODE.NONE
  }

  /** A leader's question before a transaction's first write to it. */
  verify(claim: Claim, member: Partition | Group): number {
    const transaction = this.#writable(claim)
    if (typeof transaction === 'number') return transaction
    const isMember = [...transaction.members].some((each) => this.#current(each) === member)
    return isMember ? CODE.NONE : CODE.TRANSACTION_ABORTABLE
  }

  #current(member: Partition | Group): Partition | Group | undefined {
    return member instanceof Partition ? this.#logs.partition(member.topic, member.index) : member
  }

  /** How much longer the last transaction takes to complete. */
  completingForMs(transactionalId: string): number {
    const transaction = this.#byId.get(transactionalId)
    if (transaction?.phase !== 'completing') return 0
    return Math.max(1, transaction.changedAtMs + this.#settings.transactionCompletionMs - this.#environment.nowMs())
  }

  /** EndTxn. Under v2 every end takes a new epoch, so a repeat is known by its old one. */
  end(claim: Claim, commit: boolean, isV2: boolean): Answer {
    const transaction = this.#find(claim.transactionalId)
    if (!transaction) return { errorCode: CODE.INVALID_PRODUCER_ID_MAPPING }
    const isDecided = transaction.phase === 'completing' || transaction.phase === 'complete'
    const isRepeatV2 = isV2 && isDecided && isSame(transaction.previous, claim)
    if (!isRepeatV2) {
      if (claim.producerId !== transaction.producerId) return { errorCode: CODE.INVALID_PRODUCER_ID_MAPPING }
      if (this.#isFenced(transaction, claim)) return { errorCode: CODE.PRODUCER_FENCED }
    }
    if (isV2 ? isRepeatV2 || transaction.phase === 'completing' : isDecided) {
      if (commit !== transaction.commit) return { errorCode: CODE.INVALID_TXN_STATE }
      if (transaction.phase === 'completing') return { errorCode: CODE.CONCURRENT_TRANSACTIONS }
    } else {
      if (transaction.phase !== 'open' && (commit || !isV2)) return { errorCode: CODE.INVALID_TXN_STATE }
      const { producerId, producerEpoch } = transaction
      if (isV2) this.#bump(transaction, true)
      this.#decide(transaction, commit, { producerId, producerEpoch: producerEpoch + Number(isV2) })
    }
    return { errorCode: CODE.NONE, ...identityOf(transaction) }
  }

  /** Times the open transaction out now. Returns whether there was one. */
  expire(transactionalId: string): boolean {
    const transaction = this.#byId.get(transactionalId)
    if (transaction?.phase !== 'open') return false
    this.#fence(transaction)
    return true
  }

  /** Aborts under a higher epoch. Only a cluster at transaction version 2 lets the old holder recover. */
  #fence(transaction: Transaction): void {
    const { producerId, producerEpoch } = transaction
    if (this.#settings.transactionVersion === 2) this.#bump(transaction, true)
    else Object.assign(transaction, { previous: null, producerEpoch: Math.min(producerEpoch + 1, EXHAUSTED_EPOCH + 1) })
    this.#decide(transaction, false, { producerId, producerEpoch: Math.min(producerEpoch + 1, EXHAUSTED_EPOCH + 1) })
  }

  #decide(transaction: Transaction, commit: boolean, marker: Identity): void {
    transaction.cancelTimer()
    Object.assign(transaction, { phase: 'completing', commit, changedAtMs: this.#environment.nowMs() })
    const complete = (): void => {
      const now = this.#environment.wallClockMs()
      for (const member of new Set(Array.from(transaction.members, (each) => this.#current(each)))) {
        if (member instanceof Partition)
          member.append(markerBatch(marker.producerId, marker.producerEpoch, commit, now))
        else member?.endTransaction(marker.producerId, commit)
      }
      transaction.members.clear()
      transaction.phase = 'complete'
      this.#logs.wakeFetches()
    }
    const delayMs = this.#settings.transactionCompletionMs
    if (delayMs === 0) complete()
    else transaction.cancelTimer = this.#environment.startTimer(delayMs, complete)
  }
}
