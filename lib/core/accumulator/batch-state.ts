import { invariant } from '../../api/errors.ts'

/** Where a batch stands with the broker. Only its partition's sequencer changes it. */
export type BatchState =
  /** It waits to be sent, for the first time or again. */
  | 'queued'
  | 'inFlight'
  /** It is in the log, and waits for the batches before it to settle. */
  | 'stored'
  /** It was acknowledged in a way that may be about another producer's batch, so the log must confirm it. */
  | 'unproven'
  /** The broker expected another sequence. The batches behind it may show why. */
  | 'outOfSequence'
  /** Sending it again as it is would not help. It fails, or is split, once it is the oldest. */
  | 'refused'

export type BatchInput = 'send' | 'acknowledge' | 'suspect' | 'retry' | 'outOfSequence' | 'refuse' | 'find'

export const NEXT_BATCH_STATE: Readonly<Record<BatchState, Partial<Record<BatchInput, BatchState>>>> = {
  queued: { send: 'inFlight', find: 'stored', refuse: 'refused' },
  // No `find` here: the log is read only while none of the partition's batches is in flight.
  inFlight: {
    acknowledge: 'stored',
    suspect: 'unproven',
    retry: 'queued',
    outOfSequence: 'outOfSequence',
    refuse: 'refused',
  },
  stored: {},
  unproven: { find: 'stored', retry: 'queued', refuse: 'refused' },
  outOfSequence: { find: 'stored', retry: 'queued', refuse: 'refused' },
  // No `retry` here: the pieces of a split are new batches.
  refused: { find: 'stored', refuse: 'refused' },
}

export function nextBatchState(state: BatchState, input: BatchInput): BatchState {
  const next = NEXT_BATCH_STATE[state][input]
  invariant(next, `a batch that is ${state} takes no ${input}`)
  return next
}

/**
 * What reading the log said of a batch that it did not find.
 *
 * - `'unwritten'`: it is not among records that nothing can be added to.
 * - `'absent'`: it is not there now, though a hole may hide it or a late copy may come.
 * - `'unreadable'`: the log could not be read, or not all of it.
 */
export type NotFound = 'unwritten' | 'absent' | 'unreadable'

/** What a hang-up says of the size of a request that it cut off. */
export type HangUp = 'may-be-size' | 'points-to-size'

/** What is known of a batch that some attempt may have stored. */
export class Doubt {
  /** An attempt got no answer, so a copy may reach the broker at any time. */
  hasLateCopy = false
  /** It is a piece of a batch in doubt. If that was stored, the broker would not know this one for a repeat. */
  isInherited = false
  /** An attempt was stored on fewer replicas than `min.insync.replicas`. */
  isUnderReplicated = false
  /** Since the last attempt. `null` if the log has not been read. */
  search: NotFound | null = null
  /** Attempts in a row that ended in the broker hanging up, and how many of those point to this batch's size. */
  hangUps = 0
  sizeHangUps = 0
}
