import { payloadBytes } from '../../protocol/record.ts'
import type { Batch, Ruling } from '../batching/batch.ts'
import { entriesOf, pieceOf, replace, split } from '../batching/regroup.ts'
import { ProducerError, withDetails } from '../errors.ts'
import type { PartitionFlow } from './partition-flow.ts'
import { STORED_SOMEWHERE } from './verdict.ts'

/** A topic's batches are never sized below this on account of a refusal. */
const MIN_LEARNED_LIMIT_BYTES = 256
/** The most that a record takes beside its payload, bar a timestamp far from the first. */
const RECORD_OVERHEAD_BYTES = 12

/** Acts on the rulings at the head of a partition's queue, in order, until one has to be waited for. */
export function settle(flow: PartitionFlow): void {
  const { batches } = flow.queue
  for (;;) {
    const head: Batch | undefined = batches[0]
    if (head?.ruling?.kind === 'stored') {
      // What follows a stored batch follows on from it, whatever went missing before.
      flow.hasGap = false
      flow.context.report(head, head.ruling)
      flow.context.store.remove(head)
      continue
    }
    if (head?.abandoned && !isNeededByFollowers(flow, head)) {
      if (!isProvedStored(flow)) leaveHole(flow, head, head.inDoubt || head.inFlight)
      flow.context.store.remove(head)
      continue
    }
    // Nothing is failed, split or renumbered until every attempt has returned.
    if (flow.inFlight > 0) return
    flow.rewinding = false
    if (flow.hasGap && storedAt(flow) === -1) renumber(flow)
    else if (head === undefined || !actOnHead(flow, head)) return
  }
}

/**
 * Fails a batch now, wherever it stands. Its outcome says what is known: `unknown` if an attempt may have stored it
 * or still may.
 */
export function giveUp(flow: PartitionFlow, batch: Batch, error: ProducerError): void {
  const { context, queue } = flow
  const isHead = batch === queue.batches[0]
  if (batch.ruling?.kind === 'stored') context.report(batch, batch.ruling)
  else if (isHead && isProvedStored(flow)) {
    context.runtime.host.reached?.('proved-by-follower')
    context.report(batch, STORED_SOMEWHERE)
  } else {
    // Behind a more patient batch, a numbered one has to be sent all the same, or those behind it would be refused.
    const mayBeWritten = batch.inDoubt || batch.inFlight || (!isHead && batch.identity !== null)
    if (isHead && batch.identity !== null) leaveHole(flow, batch, mayBeWritten)
    reportFailure(flow, batch, error, mayBeWritten)
  }
  if (isHead || batch.identity === null) context.store.remove(batch)
  else batch.abandoned = true
}

/** As `giveUp`, for a batch whose owners have run out of patience. It goes on being sent if others depend on it. */
export function stopWaiting(flow: PartitionFlow, batch: Batch, error: ProducerError): void {
  const isUndecided = batch === flow.queue.batches[0] && storedAt(flow) === -1
  if (isUndecided && isNeededByFollowers(flow, batch)) {
    flow.context.runtime.host.reached?.('kept-for-followers')
    reportFailure(flow, batch, error, true)
    batch.abandoned = true
  } else giveUp(flow, batch, error)
}

/** Fails the batches that no attempt is deciding. Scopes that wait out refusals keep theirs, unless the records are at fault. */
export function refuseWaiting(flow: PartitionFlow, error: ProducerError, blamesRecords = false): void {
  flow.lastFault = error
  if (flow.inFlight > 0) return
  for (const batch of [...flow.queue.batches]) {
    settle(flow)
    const waits = batch.terms.retriesRefusals && !blamesRecords
    if (batch.phase !== 'gone' && !batch.abandoned && !waits) stopWaiting(flow, batch, error)
  }
}

/** Takes the records whose senders gave up out of a batch that has no sequences, and fails them. */
export function withdraw(flow: PartitionFlow, batch: Batch): void {
  const { store, runtime } = flow.context
  const entries = entriesOf(batch)
  const kept = entries.filter(({ waiter }) => !waiter?.withdrawal)
  const withdrawn = entries.filter(({ waiter }) => waiter?.withdrawal)
  const pieces = withdrawn.map((entry) => pieceOf(store, batch, [entry]))
  runtime.host.reached?.('withdraw')
  replace(store, batch, kept.length > 0 ? [...pieces, pieceOf(store, batch, kept)] : pieces)
  for (const [index, piece] of pieces.entries())
    giveUp(flow, piece, withdrawn[index].waiter?.withdrawal as ProducerError)
}

function reportFailure(
  { context, queue }: PartitionFlow,
  batch: Batch,
  error: ProducerError,
  mayBeWritten: boolean,
): void {
  const partition = queue.partition < 0 ? undefined : queue.partition
  const details = { topic: queue.topic.name, partition, outcome: mayBeWritten ? 'unknown' : 'not-written' } as const
  context.report(batch, { kind: 'failed', error: withDetails(error, details) })
}

/**
 * Were a head in doubt dropped unwritten, the broker would refuse the numbered batches behind it, and those in doubt
 * would fail however much time they had left. In a transaction they are lost anyway.
 */
function isNeededByFollowers({ queue, context }: PartitionFlow, head: Batch): boolean {
  if (context.transactional || !(head.inDoubt || head.inFlight)) return false
  for (const batch of queue.batches) {
    if (batch.identity === null) break
    if (batch !== head && !batch.abandoned) return true
  }
  return false
}

/** Returns false if the head is to be sent, or waits for a follower to be. */
function actOnHead(flow: PartitionFlow, head: Batch): boolean {
  const { ruling } = head
  const { halt, transactional } = flow.context
  if (storedAt(flow) !== -1) {
    // A proved batch is asked about once more, as the answer to a repeat has its offset.
    if (ruling === null && isProvedStored(flow)) return false
    giveUp(flow, head, ruling?.kind === 'failed' ? ruling.error : overtaken(flow, ruling))
  } else if (ruling?.kind === 'failed') giveUp(flow, head, ruling.error)
  else if (ruling?.kind === 'out-of-sequence') return resolveSequenceError(flow, head, ruling.error)
  else if (halt !== null && !head.inDoubt) giveUp(flow, head, halt)
  else if (ruling === null || ruling.kind === 'stored') return false
  else {
    if (ruling.kind === 'too-large') learnLimit(head)
    const allAreBad = ruling.kind === 'invalid' && (transactional || ruling.culprits.size === head.count)
    if (head.inDoubt || head.count === 1 || allAreBad) giveUp(flow, head, ruling.error)
    else isolate(flow, head, ruling)
  }
  return true
}

/**
 * A restarted broker remembers only a producer's last batch, and refuses repeats of those before it. So a batch in
 * doubt has not failed until its followers in doubt have been tried: if one is acknowledged, all before it are stored.
 */
function resolveSequenceError(flow: PartitionFlow, head: Batch, error: ProducerError): boolean {
  const { batches, topic, partition } = flow.queue
  const { transactional, runtime } = flow.context
  if (head.inDoubt) {
    const refused = batches.findIndex((batch) => !(batch.inDoubt && batch.ruling?.kind === 'out-of-sequence'))
    const follower: Batch | undefined = batches[refused]
    if (follower?.inDoubt && follower.ruling === null) return false
    for (const batch of batches.slice(0, refused === -1 ? undefined : refused)) giveUp(flow, batch, error)
    flow.hasGap ||= follower !== undefined && !follower.inDoubt
  } else if (transactional) {
    giveUp(flow, head, error)
    // A broker too old to raise epochs takes only sequence 0 from a producer that it has forgotten.
    if (error.kafkaCode === 'UNKNOWN_PRODUCER_ID') flow.nextSequence = 0
  } else {
    if (flow.everAcknowledged && flow.identity === flow.context.identities?.current) {
      const message =
        `The leader of partition ${partition} of topic ${topic.name} no longer knows this producer's sequence. It has ` +
        'forgotten an idle producer, or it may have lost acknowledged records. Carrying on under a new epoch.'
      runtime.watcher.log('warn', message)
    }
    flow.retireIdentity()
    flow.hasGap = true
    if (flow.failures++ > 0) flow.retryAtMs = runtime.scheduler.backoffUntilMs(flow.failures)
  }
  return true
}

/** The batch's sequences must never serve other records, or the broker could take those for a repeat and drop them. */
function leaveHole(flow: PartitionFlow, batch: Batch, mayBeWritten: boolean): void {
  flow.retireIdentity()
  if (mayBeWritten || flow.hasGap) return
  flow.hasGap = true
  // Only for a transaction on a broker too old to raise epochs, and only if no request was left unanswered.
  flow.nextSequence = batch.sequence
}

/** The gap proves every numbered batch unwritten, so each is free to take new numbers. */
function renumber(flow: PartitionFlow): void {
  flow.hasGap = false
  for (const batch of [...flow.queue.batches]) {
    if (batch.identity === null) return
    flow.context.runtime.host.reached?.('renumber')
    batch.identity = null
    batch.inDoubt = false
    if (batch.ruling?.kind === 'out-of-sequence') batch.ruling = null
    if (batch.abandoned) flow.context.store.remove(batch)
  }
}

/** Splits a refused batch so that, in the end, the culprit fails alone. */
function isolate(flow: PartitionFlow, batch: Batch, ruling: Ruling & { kind: 'too-large' | 'invalid' }): void {
  const { store, runtime } = flow.context
  runtime.host.reached?.('split')
  if (ruling.kind === 'invalid' && ruling.culprits.size > 0) {
    const { culprits, error } = ruling
    for (const [piece, first] of split(store, batch, ({ index }) => culprits.has(index) !== culprits.has(index - 1))) {
      if (culprits.has(first)) piece.ruling = { kind: 'failed', error }
    }
    return
  }
  let pieceBytes = 0
  split(store, batch, ({ index, fields }) => {
    const bytes = payloadBytes(fields) + RECORD_OVERHEAD_BYTES
    const cuts = index === batch.count >> 1 || pieceBytes + bytes > batch.queue.topic.batchLimitBytes
    pieceBytes = cuts ? bytes : pieceBytes + bytes
    return cuts
  })
}

/** The topic's limit is below this batch's size. That only sizes later batches: the broker still judges each record. */
function learnLimit({ queue: { topic }, rawBytes, count }: Batch): void {
  if (count > 1)
    topic.batchLimitBytes = Math.min(topic.batchLimitBytes, Math.max(MIN_LEARNED_LIMIT_BYTES, rawBytes >> 1))
}

/** The position of the first acknowledged batch, or -1. */
function storedAt({ queue: { batches } }: PartitionFlow): number {
  for (let index = 0; index < batches.length && batches[index].identity !== null; index++) {
    if (batches[index].ruling?.kind === 'stored') return index
  }
  return -1
}

/**
 * Sequences are contiguous, so an acknowledged batch proves those before it stored. One of those that is known to be
 * unwritten shows instead that the broker had forgotten the producer, and then nothing is proved.
 */
function isProvedStored(flow: PartitionFlow): boolean {
  const index = storedAt(flow)
  return index > 0 && !flow.hasGap && flow.queue.batches.slice(0, index).every((batch) => batch.inDoubt)
}

function overtaken({ lastFault }: PartitionFlow, ruling: Ruling | null): ProducerError {
  const cause = ruling === null || ruling.kind === 'stored' ? lastFault : ruling.error
  const message =
    'The broker refused this batch and, having forgotten this producer, took a later one. Sending it again would ' +
    'change the order of the records, so that is left to you.'
  return new ProducerError('BROKER_REFUSED', message, { retriable: true, cause: cause ?? undefined })
}
