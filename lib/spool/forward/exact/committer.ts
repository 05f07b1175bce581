import type { Bytes, ProducerError, Transaction } from '../../../index.ts'
import type { Context } from '../../context.ts'
import { diskFault } from '../../faults.ts'
import { type IntentFile, MAX_MOVES, type Move, NO_INTENT, newToken } from '../../storage/intent.ts'
import { Semaphore, Watch } from '../../tasks.ts'
import { inBackground } from '../../tracing.ts'
import { FIRST_BACKOFF_MS, MAX_BACKOFF_MS } from '../forwarder.ts'
import type { ExactForwarder } from './forwarder.ts'
import { Round, rootOf } from './round.ts'

const MAX_ROUND_BYTES = 16 * 2 ** 20
const MIN_ROUND_BYTES = 16 * 1024
/** An abort waits for batches in doubt until their deadline, and the other topics wait with it. */
const FIRST_DEADLINE_MS = 10_000
const MAX_DEADLINE_MS = 600_000

/**
 * Delivers the topics' records exactly once, in one transaction after another.
 *
 * Before a commit, the intent file says where the cursors will go, under a new token. The transaction makes that token
 * the spool's checkpoint. The cursors are synced before the next intent is written, so at any time at most one transaction
 * is in doubt, and the checkpoint tells whether it committed. One checkpoint thus serves any number of topics.
 */
export class Committer {
  /** Records of which it could not be told whether Kafka has them, since `open`. */
  undecided = 0
  readonly #context: Context
  readonly #file: IntentFile
  readonly #forwarderOf: (topic: string) => ExactForwarder | undefined
  readonly #queues = { high: new Set<ExactForwarder>(), normal: new Set<ExactForwarder>() }
  readonly #pauses: Watch
  /** Whatever changes a file takes a turn here, so that `stop` can wait for it. */
  readonly #turns = new Semaphore()
  /** The checkpoint in Kafka. `null` until that is known and the cursors agree with it. */
  #token: string | null = null
  #round: Round | null = null
  #roundCount = 0
  #isRunning = false
  #isStopped = false
  #backoffMs = FIRST_BACKOFF_MS
  /** These shrink after a failure that no topic is to blame for, until a round is small enough, or has one topic. */
  #maxBytes = MAX_ROUND_BYTES
  #maxTopics = MAX_MOVES
  #deadlineMs = FIRST_DEADLINE_MS

  constructor(context: Context, file: IntentFile, forwarderOf: (topic: string) => ExactForwarder | undefined) {
    this.#context = context
    this.#file = file
    this.#forwarderOf = forwarderOf
    this.#pauses = new Watch(context.clock)
  }

  readonly enqueue = (forwarder: ExactForwarder): void => {
    this.#queues[forwarder.isHighPriority ? 'high' : 'normal'].add(forwarder)
    if (this.#isRunning) return
    this.#isRunning = true
    inBackground(() => this.#run())
  }

  /** Once this resolves it touches no file. A commit that is under way is found out by the next `open`. */
  async stop(): Promise<void> {
    this.#isStopped = true
    this.#round?.cancel()
    this.#pauses.changed()
    await this.#turns.run(async () => {})
  }

  get #waitingCount(): number {
    return this.#queues.high.size + this.#queues.normal.size
  }

  async #run(): Promise<void> {
    const { clock, settings } = this.#context
    // Topics that were woken together share the first round.
    await clock.nextTurn()
    while (this.#waitingCount > 0 && !this.#isStopped) {
      try {
        await (this.#token === null ? this.#reconcile() : this.#runRound(this.#token))
      } catch (cause) {
        const fault = rootOf(diskFault(`note a transaction in ${settings.dir}`, cause))
        for (const queue of Object.values(this.#queues)) {
          for (const forwarder of queue) {
            if (!this.#isStopped) forwarder.heldUp(fault)
            if (forwarder.isHalted && queue.delete(forwarder)) forwarder.released()
          }
        }
        if (this.#waitingCount > 0) await this.#pauses.until(() => this.#isStopped, this.#backoffMs)
        this.#backoffMs = Math.min(2 * this.#backoffMs, MAX_BACKOFF_MS)
      }
    }
    this.#isRunning = false
  }

  /** Finds out what became of the last intent. Reading the checkpoint fences a predecessor, and waits for its commit. */
  async #reconcile(): Promise<void> {
    const { producer } = this.#context.settings
    const file = this.#file
    let token = await producer.lastCheckpoint(file.checkpointName)
    const { before, after, moves } = file.intent
    await this.#onDisk(async () => {
      if (token === after) await this.#apply(moves)
      else if (token !== before) await this.#giveUpOn(moves)
      await file.write(NO_INTENT)
      if (await file.disownIfCopied()) token = null
    })
    if (this.#isStopped) return
    // With a checkpoint from the start, a missing one can never mean that a first transaction did not commit.
    const first = token ?? newToken()
    if (token === null) await producer.transaction((transaction) => transaction.checkpoint(file.checkpointName, first))
    this.#token = first
  }

  /** Kafka's copy has expired, and the records may or may not be there. Sending them again at least loses none. */
  async #giveUpOn(moves: readonly Move[]): Promise<void> {
    const context = this.#context
    for (const { topic, place } of moves) {
      const forwarder = this.#forwarderOf(topic)
      const records = forwarder?.countBefore(place) ?? 0
      // The cursor that shows them delivered may be only in the page cache.
      if (records === 0) await forwarder?.committed(place)
      else {
        this.undecided += records
        const message =
          `The spool cannot tell whether ${records} records of topic ${topic} were committed, because Kafka no longer ` +
          'has its checkpoint. They are sent again, and may repeat.'
        context.log('error', message, { topic })
        context.tell('onUndecided', () => context.settings.onUndecided?.({ topic, records }))
      }
    }
  }

  async #apply(moves: readonly Move[]): Promise<void> {
    const results = await Promise.allSettled(
      moves.map(({ topic, place }) => this.#forwarderOf(topic)?.committed(place)),
    )
    for (const result of results) if (result.status === 'rejected') throw result.reason
  }

  async #runRound(before: string): Promise<void> {
    const { producer } = this.#context.settings
    const options = { deliveryTimeoutMs: this.#deadlineMs, serializers: {} }
    const transaction = await producer.beginTransaction<Bytes, Bytes>(options)
    const round = new Round(this.#context, transaction, () => this.#waitingCount > 0)
    const members: ExactForwarder[] = []
    this.#round = round
    if (this.#isStopped) round.cancel()
    try {
      await this.#fill(round, members)
      await round.flush()
      if (round.mayCommit) await this.#commit(transaction, round, before)
      if (transaction.isActive) await transaction.abort()
      if (round.failure !== null && !this.#isStopped) await this.#learnFrom(round, members)
    } finally {
      this.#round = null
      if (transaction.isActive) await transaction.abort().catch(() => {})
      for (const forwarder of members) forwarder.released()
      // Those that have more to send rejoin the queue, and so hear of a fault.
      await this.#context.clock.nextTurn()
    }
  }

  /** High-priority topics have a queue of their own, which takes turns with the other. */
  async #fill(round: Round, members: ExactForwarder[]): Promise<void> {
    const { high, normal } = this.#queues
    const shareBytes = this.#maxBytes / Math.min(this.#waitingCount, this.#maxTopics)
    const prefersHigh = (): boolean => (this.#roundCount + members.length) % 2 === 0
    this.#roundCount++
    while (round.mayCommit && members.length < this.#maxTopics && round.bytes < this.#maxBytes) {
      const queue = high.size > 0 && (normal.size === 0 || prefersHigh()) ? high : normal
      const [forwarder] = queue
      if (forwarder === undefined || (forwarder.goesAlone && members.length > 0)) return
      const { goesAlone } = forwarder
      queue.delete(forwarder)
      members.push(forwarder)
      await round.take(forwarder, goesAlone ? this.#maxBytes : shareBytes)
      if (goesAlone) return
    }
  }

  async #commit(transaction: Transaction, round: Round, before: string): Promise<void> {
    const { moves } = round
    const after = newToken()
    if (moves.length === 0) return
    // From here on, any failure leaves it to the checkpoint to say what has happened.
    this.#token = null
    await this.#onDisk(() => this.#file.write({ before, after, moves }))
    if (!round.mayCommit) return
    transaction.checkpoint(this.#file.checkpointName, after)
    await transaction.commit()
    await this.#onDisk(() => this.#apply(moves))
    this.#token = after
    this.#backoffMs = FIRST_BACKOFF_MS
    this.#maxBytes = Math.min(MAX_ROUND_BYTES, Math.ceil(this.#maxBytes * 1.25))
    this.#maxTopics = Math.min(MAX_MOVES, this.#maxTopics * 2)
    if (this.#maxBytes === MAX_ROUND_BYTES) this.#deadlineMs = FIRST_DEADLINE_MS
  }

  async #learnFrom(round: Round, members: readonly ExactForwarder[]): Promise<void> {
    const error: ProducerError = rootOf(round.failure)
    const { state } = this.#context.settings.producer
    if (state !== 'online') throw error
    // A slow link, or a small buffer.
    if (error.code === 'DELIVERY_TIMEOUT' || error.code === 'BUFFER_FULL') {
      if (this.#maxBytes === MIN_ROUND_BYTES) this.#deadlineMs = Math.min(MAX_DEADLINE_MS, this.#deadlineMs * 2)
      this.#maxBytes = Math.max(MIN_ROUND_BYTES, Math.min(this.#maxBytes, round.bytes) >> 2)
    }
    if (await round.blame(error)) return
    if (members.length === 1) members[0].stuck(error)
    this.#maxTopics = Math.ceil(members.length / 2)
  }

  #onDisk(task: () => Promise<void>): Promise<void> {
    return this.#turns.run(async () => (this.#isStopped ? undefined : task()))
  }
}
