import { invariant } from '../../api/errors.ts'

export type TransactionState =
  /** No producer id yet, and nobody is asking for one. */
  | 'uninitialized'
  | 'initialising'
  | 'ready'
  | 'open'
  /** Something in it has failed, and the caller has yet to end it. */
  | 'mustAbort'
  /** Commit was called: its records and offsets are still going out. */
  | 'flushing'
  | 'committing'
  /** It will abort, once the batches in doubt have been retried, so that a late copy is a mere repeat. */
  | 'draining'
  | 'aborting'
  /** It has ended, and the next needs a new epoch, so that no late request can touch it. */
  | 'renewing'
  | 'dead'

export type TransactionInput =
  'init' | 'identified' | 'refused' | 'begin' | 'failed' | 'commit' | 'abort' | 'drained' | 'ended' | 'spent' | 'fatal'

export const NEXT: Readonly<Record<TransactionState, Partial<Record<TransactionInput, TransactionState>>>> = {
  uninitialized: { init: 'initialising', fatal: 'dead' },
  initialising: { identified: 'ready', refused: 'uninitialized', fatal: 'dead' },
  ready: { begin: 'open', fatal: 'dead' },
  open: { commit: 'flushing', abort: 'draining', failed: 'mustAbort', fatal: 'dead' },
  mustAbort: { commit: 'draining', abort: 'draining', fatal: 'dead' },
  flushing: { drained: 'committing', failed: 'draining', fatal: 'dead' },
  // No `failed` here: the commit may have landed, so a timeout can only be answered by asking again. `refused` is
  // the coordinator's word that the first and only attempt did not commit.
  committing: { ended: 'ready', spent: 'renewing', refused: 'aborting', fatal: 'dead' },
  draining: { drained: 'aborting', fatal: 'dead' },
  aborting: { ended: 'ready', spent: 'renewing', fatal: 'dead' },
  // No way back to `uninitialized`: starting from nothing would fence a rightful successor.
  renewing: { identified: 'ready', fatal: 'dead' },
  dead: {},
}

export function nextState(state: TransactionState, input: TransactionInput): TransactionState {
  const next = NEXT[state][input]
  invariant(next, `a transaction that is ${state} takes no ${input}`)
  return next
}
