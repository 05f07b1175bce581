import type { Patch } from './bundle.ts'

export interface PlantedBug extends Patch {
  readonly name: string
  /** It takes over a hundred seeds to show, so only `npm run simulate -- --planted` hunts it. */
  readonly isRare?: true
}

const FLOW = 'lib/delivery/partition-flow.ts'
const SENDER = 'lib/delivery/sender.ts'
const TRANSACTIONS = 'lib/delivery/transaction-manager.ts'

/** Mistakes that a producer could plausibly make. The simulation must catch each. */
export const PLANTED_BUGS: readonly PlantedBug[] = [
  {
    name: 'renumber-a-batch-in-doubt',
    file: FLOW,
    find: 'if (head.doubt === null && !this.#hasGap) return this.#restartSequences(head)',
    replace: 'if (!this.#context.transactional) return this.retireIdentity(), this.#renumber()',
  },
  {
    name: 'reuse-a-buffer-early',
    file: 'lib/batching/batch-store.ts',
    find: 'if (--batch.holds > 0) return',
    replace: "if (batch.phase !== 'gone' || batch.holds < 0) return void batch.holds--\nbatch.holds = -1",
  },
  {
    name: 'call-an-unanswered-batch-unwritten',
    file: 'lib/delivery/verdict.ts',
    find: "{ kind: 'retry', error }, written: 'maybe-later'",
    replace: "{ kind: 'retry', error }, written: 'no'",
  },
  {
    name: 'let-a-refusal-lift-the-doubt',
    file: FLOW,
    find: 'const { doubt } = batch\n    if (doubt === null || ruling',
    replace: "if (written === 'no') batch.doubt = null\nconst { doubt } = batch\nif (doubt === null || ruling",
  },
  {
    name: 'reuse-the-sequences-of-an-expired-batch',
    file: FLOW,
    find: 'this.retireIdentity()\n      this.#noteSkippedSequences(head)',
    replace: 'this.#nextSequence = head.sequence',
  },
  {
    name: 'pipeline-before-the-first-acknowledgement',
    file: FLOW,
    find: 'this.#hasGap || !this.#isConfirmed',
    replace: 'this.#hasGap || this.#context.identities === null',
  },
  {
    name: 'trust-a-broker-after-idleness',
    isRare: true,
    file: FLOW,
    find: 'nowMs - this.#acknowledgedAtMs > FORGETTABLE_MS',
    replace: 'false',
  },
  {
    name: 'skip-the-followers-after-a-restart',
    isRare: true,
    file: FLOW,
    find: 'if (probe !== null) return this.#checkBeforeRepeating(probe)',
    replace: '',
  },
  {
    name: 'drop-a-head-that-followers-need',
    isRare: true,
    file: FLOW,
    find: 'if (batch !== head && !batch.abandoned) return true',
    replace: '',
  },
  {
    name: 'fail-the-neighbours-of-a-bad-record',
    file: FLOW,
    find: 'isFrozen || allAreBad || batch.count === 1',
    replace: "isFrozen || batch.count === 1 || ruling.kind === 'invalid'",
  },
  {
    name: 'overflow-the-sequence',
    file: FLOW,
    find: 'sequenceAfter(batch.sequence, batch.count)',
    replace: '(batch.sequence + batch.count) | 0',
  },
  {
    name: 'miss-the-deadline-of-a-later-batch',
    file: 'lib/batching/batch-list.ts',
    find: 'const urgent = this.#byDeadline.first',
    replace: 'const urgent = [...this].find((batch) => !batch.abandoned)',
  },
  {
    name: 'leak-the-buffer-of-a-retried-batch',
    file: SENDER,
    find: 'batch.holds++',
    replace: 'batch.holds += batch.attempts',
  },
  {
    name: 'count-an-expired-batch-again',
    file: 'lib/delivery/dispatcher.ts',
    find: 'if (batch.abandoned) return\n',
    replace: 'if (batch.abandoned) return this.tally.count(batch, fate)\n',
  },
  {
    name: 'keep-the-epoch-after-a-lost-request',
    isRare: true,
    file: TRANSACTIONS,
    find: 'this.#wantsNewEpoch ||= open.doubts.hasAbandoned',
    replace: ';',
  },
  {
    name: 'call-an-unanswered-commit-aborted',
    file: TRANSACTIONS,
    find: "? 'unknown' : 'aborted'",
    replace: "? 'aborted' : 'aborted'",
  },
]
