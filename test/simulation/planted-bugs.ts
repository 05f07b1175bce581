import type { Patch } from './bundle.ts'

export interface PlantedBug extends Patch {
  readonly name: string
  /** It takes over a hundred seeds to show, so only `npm run simulate -- --planted` hunts it. */
  readonly isRare?: true
}

const SEQUENCER = 'lib/core/sender/partition-sequencer.ts'
const ENGINE = 'lib/core/engine.ts'
const ACCUMULATOR = 'lib/core/accumulator/accumulator.ts'
const METADATA = 'lib/core/cluster/metadata-cache.ts'
const CHANNEL = 'lib/core/cluster/broker-channel.ts'
const TRANSACTIONS = 'lib/transactions/manager/manager.ts'

const TRUST_EVERY_ACKNOWLEDGEMENT: Patch = {
  file: SEQUENCER,
  find: 'if (this.#goesBack(stored)) return true',
  replace: 'if (stored) return false',
}

/** Mistakes that a producer could plausibly make. The simulation must catch each. */
export const PLANTED_BUGS: readonly PlantedBug[] = [
  {
    name: 'renumber-a-batch-in-doubt',
    file: SEQUENCER,
    find: 'if (head.doubt === null && !this.#hasGap) return this.#restartSequences(head)',
    replace: 'if (!this.#context.transactional) return this.bumpEpoch(), this.#renumber()',
  },
  {
    name: 'reuse-a-buffer-early',
    file: 'lib/core/accumulator/batch-store.ts',
    find: 'if (--batch.holds > 0) return',
    replace: "if (batch.phase !== 'gone' || batch.holds < 0) return void batch.holds--\nbatch.holds = -1",
  },
  {
    name: 'call-an-unanswered-batch-unwritten',
    file: 'lib/core/sender/produce-result.ts',
    find: "written: 'maybe-later'",
    replace: 'written: undefined',
  },
  {
    name: 'let-a-refusal-lift-the-doubt',
    file: SEQUENCER,
    find: 'this.#noteDoubt(batch, result)',
    replace: 'if (result.written === undefined) batch.doubt = null\nthis.#noteDoubt(batch, result)',
  },
  {
    name: 'reuse-the-sequences-of-an-expired-batch',
    file: SEQUENCER,
    find: 'this.bumpEpoch()\n      this.#noteSkippedSequences(head)',
    replace: 'this.#nextSequence = head.sequence',
  },
  {
    name: 'pipeline-before-the-first-acknowledgement',
    file: SEQUENCER,
    find: 'this.#hasGap || !this.#isConfirmed',
    replace: 'this.#hasGap || this.#context.producerIds === null',
  },
  {
    name: 'trust-a-broker-after-idleness',
    isRare: true,
    file: SEQUENCER,
    find: 'nowMs - this.#acknowledgedAtMs > FORGETTABLE_MS',
    replace: 'false',
  },
  {
    name: 'drop-a-head-that-followers-need',
    isRare: true,
    file: SEQUENCER,
    find: 'if (batch !== head && !batch.isReported) return true',
    replace: '',
  },
  {
    name: 'fail-the-neighbours-of-a-bad-record',
    file: SEQUENCER,
    find: 'isFrozen || allAreBad || batch.count === 1',
    replace: "isFrozen || batch.count === 1 || result.kind === 'invalid'",
  },
  {
    name: 'overflow-the-sequence',
    file: SEQUENCER,
    find: 'sequenceAfter(batch.sequence, batch.count)',
    replace: '(batch.sequence + batch.count) | 0',
  },
  {
    name: 'miss-the-deadline-of-a-later-batch',
    file: 'lib/core/accumulator/batch-list.ts',
    find: 'const urgent = this.#byDeadline.first',
    replace: 'const urgent = [...this].find((batch) => !batch.isReported)',
  },
  {
    name: 'leak-the-buffer-of-a-retried-batch',
    file: 'lib/core/accumulator/batch-store.ts',
    find: 'batch.holds++',
    replace: 'batch.holds += Math.max(1, batch.attempts)',
  },
  {
    name: 'count-an-expired-batch-again',
    file: ENGINE,
    find: 'if (batch.isReported) return',
    replace: 'if (batch.isReported) return this.#runtime.metrics.batchFailed(batch)',
  },
  {
    name: 'keep-the-epoch-after-a-lost-request',
    isRare: true,
    file: TRANSACTIONS,
    find: 'this.#wantsNewEpoch ||= open.doubts.hasUnanswered',
    replace: ';',
  },
  {
    name: 'call-an-unanswered-commit-aborted',
    file: TRANSACTIONS,
    find: "? 'unknown' : 'aborted'",
    replace: "? 'aborted' : 'aborted'",
  },
  {
    name: 'let-a-follower-prove-a-batch-stored',
    file: SEQUENCER,
    find: 'const probe = this.#nextProbe()',
    replace: `const later = successor === head.next && successor?.state === 'stored' && successor.produceResult.baseOffset
      const proved = later && { ...successor.produceResult, baseOffset: later - BigInt(head.count) }
      if (proved) return this.#step(head, 'find', proved), true
      const probe = this.#nextProbe()`,
    isRare: true,
  },
  {
    name: 'keep-a-producer-id-on-a-new-cluster',
    file: 'lib/core/sender/idempotence.ts',
    find: '  #share(',
    replace: 'continuityBroken() {}\nclusterReplaced() {}\n#share(',
    also: TRUST_EVERY_ACKNOWLEDGEMENT,
  },
  { name: 'trust-every-acknowledgement', ...TRUST_EVERY_ACKNOWLEDGEMENT, isRare: true },
  {
    name: 'call-a-batch-unwritten-across-a-hole',
    file: 'lib/core/sender/log-search.ts',
    find: 'this.#hasHole ||= !isAtCursor',
    replace: ';',
    isRare: true,
  },
  {
    name: 'never-read-the-log',
    file: 'lib/core/sender/log-reader.ts',
    find: 'if (version === null) {',
    replace: 'if (version !== undefined) {',
  },
  {
    name: 'keep-asking-a-stale-broker',
    file: METADATA,
    find: "if (isRepeat || news.has('stale')) this.#brokers.passOver(connection)",
    replace: ';',
    also: { file: CHANNEL, find: 'else this.passOver()', replace: ';' },
  },
  {
    name: 'keep-a-seed-that-lists-no-brokers',
    file: METADATA,
    find: 'if (fault !== null) {',
    replace: 'if (fault !== null) return this.#fail(fault)\nif (false) {',
    isRare: true,
  },
  {
    name: 'keep-a-connection-to-the-wrong-broker',
    file: CHANNEL,
    find: 'this.givenUpAtMs = nowMs',
    replace: 'return void (this.givenUpAtMs = nowMs)',
  },
  {
    name: 'repeat-a-hang-up-for-ever',
    file: 'lib/core/sender/hang-ups.ts',
    find: 'doubt.sizeHangUps >= MAX_SIZE_HANG_UPS',
    replace: 'false',
    isRare: true,
  },
  {
    name: 'take-a-rival-for-a-timeout',
    file: TRANSACTIONS,
    find: 'this.#open?.mayHaveTimedOut === false',
    replace: 'false',
  },
  {
    name: 'queue-a-streams-records-by-reference',
    file: 'lib/producer/record-stream.ts',
    find: 'const receipt = this.#take(record as AnyRecord)',
    replace: 'const receipt = this.writableLength > 0 ? record : this.#take(record as AnyRecord)',
  },
  {
    name: 'commit-part-of-a-stream',
    file: 'lib/transactions/transaction-scope.ts',
    find: 'if (this.#unfinished > 0) {',
    replace: 'if (false) {',
    isRare: true,
  },
  {
    name: 'report-a-transaction-before-it-ends',
    file: 'lib/transactions/transactions.ts',
    find: 'makePrivate({ reports, stopped',
    replace: 'makePrivate({ stopped',
  },
  {
    name: 'let-a-record-escape-a-flush-in-user-code',
    file: ACCUMULATOR,
    find: 'const { partition: asked, timestamp } = record',
    replace: `const early = source.admit()
      source = { admit: () => early }
      const { partition: asked, timestamp } = record`,
    isRare: true,
  },
  {
    name: 'read-a-field-after-staging-its-record',
    file: ACCUMULATOR,
    find: 'const owner = source.admit()',
    replace: 'const owner = (void record.timestamp, source.admit())',
  },
  {
    name: 'report-an-aborted-transaction-stored',
    file: 'lib/transactions/reports.ts',
    find: 'commit ? null : abortedByCaller()',
    replace: 'null',
  },
  {
    name: 'report-a-committed-transaction-unknown',
    file: 'lib/transactions/reports.ts',
    find: 'commit ? null :',
    replace: "commit ? new ProducerError('CLOSED', '', { outcome: 'unknown' }) :",
  },
]
