import type { Settings } from '../options.ts'
import type { Batch } from '../wire/batch.ts'
import { CODE } from '../wire/error-codes.ts'

const REMEMBERED_BATCHES = 5
const SEQUENCE_SPACE = 2 ** 31

export interface LogEntry extends Batch {
  readonly baseOffset: bigint
  status: 'committed' | 'aborted' | 'open'
}

interface ProducerState {
  epoch: number
  /** The newest batches of this epoch, oldest first. */
  recent: LogEntry[]
  /** The batches of the transaction that is open on this partition. */
  open: LogEntry[]
  last: LogEntry
}

/** What one partition remembers of each producer id, and the rules for epochs and sequences that follow from it. */
export class ProducerStates {
  readonly #settings: Settings
  readonly #states = new Map<bigint, ProducerState>()
  /** The lowest sequence offered before a transaction's first write here, even by a batch that was refused. */
  readonly #lowestOffered = new Map<bigint, { epoch: number; sequence: number }>()

  constructor(settings: Settings) {
    this.#settings = settings
  }

  /** The stored batch that this one repeats. */
  originalOf(batch: Batch): LogEntry | undefined {
    const state = this.#states.get(batch.producerId)
    if (state?.epoch !== batch.epoch) return undefined
    return state.recent.find(({ sequence, count }) => sequence === batch.sequence && count === batch.count)
  }

  /** The error code for a batch that is no repeat. */
  judge(batch: Batch, isTransactionV2: boolean): number {
    const { breakRule } = this.#settings
    const state = this.#states.get(batch.producerId)
    if (state && batch.epoch < state.epoch) {
      return breakRule === 'epoch' || (breakRule === 'fencing' && batch.transactional)
        ? CODE.NONE
        : CODE.INVALID_PRODUCER_EPOCH
    }
    const code = breakRule === 'sequence' ? CODE.NONE : this.#judgeSequence(batch, state, isTransactionV2)
    if (code === CODE.NONE && !batch.transactional && state?.open.length) return CODE.INVALID_TXN_STATE
    return code
  }

  #judgeSequence(batch: Batch, state: ProducerState | undefined, isTransactionV2: boolean): number {
    const { release } = this.#settings.profile
    const lowest = this.#lowestOffered.get(batch.producerId)
    if (lowest && batch.sequence > lowest.sequence) return CODE.OUT_OF_ORDER_SEQUENCE_NUMBER
    if (!state && batch.sequence !== 0 && release < 2.5) return CODE.UNKNOWN_PRODUCER_ID
    if (!state && !(isTransactionV2 && release >= 4.1)) return CODE.NONE
    const previous = state?.epoch === batch.epoch ? state.recent.at(-1) : undefined
    const expected = previous ? (previous.sequence + previous.count) % SEQUENCE_SPACE : 0
    return batch.sequence === expected ? CODE.NONE : CODE.OUT_OF_ORDER_SEQUENCE_NUMBER
  }

  hasOpenTransaction({ producerId, epoch }: Batch): boolean {
    const state = this.#states.get(producerId)
    return state?.epoch === epoch && state.open.length > 0
  }

  noteOffer({ producerId, epoch, sequence }: Batch): void {
    const lowest = this.#lowestOffered.get(producerId)
    if (!lowest || epoch > lowest.epoch || (epoch === lowest.epoch && sequence < lowest.sequence)) {
      this.#lowestOffered.set(producerId, { epoch, sequence })
    }
  }

  /** Takes note of a stored batch. For a marker, returns the batches of the transaction that it ends. */
  remember(entry: LogEntry): LogEntry[] {
    const state = this.#states.get(entry.producerId) ?? { epoch: entry.epoch, recent: [], open: [], last: entry }
    this.#states.set(entry.producerId, state)
    if (entry.transactional) this.#lowestOffered.delete(entry.producerId)
    if (entry.epoch > state.epoch) {
      state.epoch = entry.epoch
      state.recent = []
    }
    state.last = entry
    if (entry.control) return state.open.splice(0)
    if (state.recent.push(entry) > REMEMBERED_BATCHES) state.recent.shift()
    if (entry.transactional) state.open.push(entry)
    return []
  }

  /** Where the oldest open transaction starts. */
  firstOpenOffset(): bigint | undefined {
    let first: bigint | undefined
    for (const { open } of this.#states.values()) {
      if (open.length > 0 && (first === undefined || open[0].baseOffset < first)) first = open[0].baseOffset
    }
    return first
  }

  /** Forgets the producers whose last batch matches, unless they have a transaction open. */
  forget(matches: (last: LogEntry) => boolean): void {
    for (const [id, state] of this.#states) if (state.open.length === 0 && matches(state.last)) this.#states.delete(id)
  }

  /** A broker's snapshot on disk holds one batch for each producer, not five. */
  restart(): void {
    this.#lowestOffered.clear()
    for (const state of this.#states.values()) state.recent = state.recent.slice(-1)
  }
}
