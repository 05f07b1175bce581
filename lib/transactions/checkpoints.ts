import { invalidConfig, messageOf, type ProducerError } from '../api/errors.ts'
import type { OffsetsRequest, TransactionManager } from '../core/engine.ts'
import type { Lifecycle } from '../producer/lifecycle.ts'
import { CheckpointStore } from './checkpoint-store.ts'

/** Brokers drop an offset `offsets.retention.minutes` after its commit, which is a week by default. */
const REFRESH_MS = 3_600_000
const MAX_NAMES = 1000

/** What a refresh needs of a transaction. */
interface Refreshing {
  checkpoint(name: string, value: string): void
  commit(): Promise<void>
  abort(): Promise<void>
}

/** One producer's checkpoints: adds them to its transactions, and keeps those that it has used from expiring. */
export class Checkpoints {
  /** What the last commit with offsets carried. The groups' coordinators hear of a commit only after its caller does. */
  lastCommitted: readonly OffsetsRequest[] = []
  readonly #lifecycle: Lifecycle
  readonly #manager: TransactionManager
  readonly #store: CheckpointStore
  readonly #begin: () => Promise<Refreshing>
  /** The names in use, and whether each has been committed since the timer last fired. */
  readonly #isFresh = new Map<string, boolean>()
  /** By group: offsets that an earlier transaction may still hold, as far as the group's coordinator knows. */
  readonly #unsettled = new Map<string, OffsetsRequest>()
  #hasTopic = false
  #hasTimer = false

  constructor(lifecycle: Lifecycle, manager: TransactionManager, begin: () => Promise<Refreshing>) {
    this.#lifecycle = lifecycle
    this.#manager = manager
    this.#store = new CheckpointStore(lifecycle)
    this.#begin = begin
  }

  /**
   * Its age is not known, and a job that often starts and finds nothing to do would let it expire. So the first read
   * commits it again: before returning if `mayWait`, and otherwise after the open transaction.
   */
  async read(name: string, mayWait: boolean): Promise<string | null> {
    const value = await this.#store.read(name)
    if (value === null || this.#isFresh.has(name)) return value
    this.#use(name)
    const refreshed = this.#refresh([name])
    if (mayWait) await refreshed
    return value
  }

  /** Adds the checkpoints to the open transaction, which is about to commit. Returns them as offsets. */
  add(values: ReadonlyMap<string, string>): OffsetsRequest[] {
    const names = [...values.keys()]
    const isNew = names.filter((name) => !this.#isFresh.has(name))
    if (isNew.length > 0 || !this.#hasTopic || this.#unsettled.size > 0) {
      const release = this.#manager.holdOffsets()
      this.#prepare(isNew).then(() => release(null), release)
    }
    const requests = Array.from(values, ([name, value]) => this.#store.requestFor(name, value))
    // A failure aborts the transaction, whose result tells of it.
    for (const request of requests) this.#manager.sendOffsets(request, () => {})
    return requests
  }

  /** A transaction has ended. `offsets` has all that it was given, and `names` its checkpoints. */
  ended(offsets: readonly OffsetsRequest[], names: Iterable<string>, hasCommitted: boolean): void {
    for (const name of names) {
      if (hasCommitted) this.#isFresh.set(name, true)
      // The topic may have been deleted.
      else this.#hasTopic = false
    }
    if (hasCommitted && offsets.length > 0) this.lastCommitted = offsets
    // Every broker with transactions v2 has the fix for KAFKA-17507.
    if (this.#manager.usesV2) return
    if (offsets.length > 0 && this.#unsettled.size >= MAX_NAMES) this.#unsettled.clear()
    for (const request of offsets) this.#unsettled.set(request.groupId, request)
  }

  /**
   * A broker with KAFKA-17507 applies a transaction's end to its offsets a moment after it lets the next one begin, and
   * so to the next one's offsets too. Once a stable read has passed, that moment is over.
   */
  async #prepare(newNames: readonly string[]): Promise<void> {
    const earlier = [...this.#unsettled.values()]
    if (!this.#hasTopic) await this.#store.ensureTopic()
    this.#hasTopic = true
    for (const name of newNames) {
      await this.#store.read(name)
      this.#use(name)
    }
    await Promise.all(earlier.map((request) => this.#store.awaitStable(request)))
    for (const request of earlier)
      if (this.#unsettled.get(request.groupId) === request) this.#unsettled.delete(request.groupId)
  }

  #use(name: string): void {
    if (this.#isFresh.size >= MAX_NAMES) {
      throw invalidConfig(`A producer has at most ${MAX_NAMES} checkpoints. Put several positions in the text of one.`)
    }
    this.#isFresh.set(name, false)
    if (!this.#hasTimer) this.#startTimer()
  }

  #startTimer(): void {
    const { engine } = this.#lifecycle
    this.#hasTimer = true
    engine.startTimer(REFRESH_MS, () => {
      const stale = [...this.#isFresh].flatMap(([name, isFresh]) => (isFresh ? [] : name))
      for (const name of this.#isFresh.keys()) this.#isFresh.set(name, false)
      engine.afterPump(() => this.#refresh(stale).then(() => this.#startTimer()))
    })
  }

  /** The value is read in the transaction's own turn, as after a commit in doubt only Kafka knows it. It never rejects. */
  async #refresh(names: readonly string[]): Promise<void> {
    if (names.length === 0 || this.#lifecycle.stoppedBy !== null) return
    let transaction: Refreshing | undefined
    try {
      transaction = await this.#begin()
      for (const name of names) {
        const value = await this.#store.read(name)
        if (value !== null) transaction.checkpoint(name, value)
      }
      await transaction.commit()
    } catch (error) {
      await transaction?.abort().catch(() => {})
      if (this.#lifecycle.phase !== 'open') return
      const message = `Checkpoints could not be refreshed, and will expire if that lasts. ${messageOf(error)}`
      this.#lifecycle.engine.events.log('warn', message, error as ProducerError)
    }
  }
}
