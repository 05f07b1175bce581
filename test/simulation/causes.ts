import { ProducerError } from '../../lib/api/errors.ts'
import { EPOCH_MS } from '../support/virtual-clock.ts'
import type { Incident, Period, Place } from './history.ts'
import { type Entry, isFinal, showError } from './ledger.ts'
import { idsOf } from './logs.ts'
import { STRAY_PARTITION } from './make-up.ts'
import { verifiesWrites } from './plan.ts'
import type { Stage } from './stage.ts'

/** A record shares the deadline of its batch, so it may time out after this share of its own. */
const EARLIEST_SHARE = 0.8
/** An answer that was given this long before a record's call may still be on its way. */
const NEWS_DELAY_MS = 4000
const FORGETTABLE_MS = 60_000
const FORGOTTEN_AGE_MS = 12 * 3_600_000
const INVALID = ['INVALID_RECORD', 'INVALID_TIMESTAMP', 'CORRUPT_MESSAGE']
const RECORD_FAULTS = [...INVALID, 'MESSAGE_TOO_LARGE']
const FINAL_REFUSALS = [
  ...RECORD_FAULTS,
  'UNKNOWN_SERVER_ERROR',
  'TOPIC_AUTHORIZATION_FAILED',
  'CLUSTER_AUTHORIZATION_FAILED',
]
const LOST_TRACK = ['OUT_OF_ORDER_SEQUENCE_NUMBER', 'UNKNOWN_PRODUCER_ID']
const LOST_EPOCH = [
  'INVALID_PRODUCER_EPOCH',
  'PRODUCER_FENCED',
  'INVALID_PRODUCER_ID_MAPPING',
  'INVALID_TXN_STATE',
  'TRANSACTION_ABORTABLE',
]

/** What failed: one record or, with no `entry`, something of one producer's. */
interface Subject extends Place, Period {
  readonly producer: number
  readonly entry?: Entry
}

/** Every failure needs a cause in what really happened to that record or transaction. Only codes are read. */
export function auditCauses(stage: Stage): void {
  const { ledger } = stage
  for (const entry of ledger.entries) {
    const { producer, record, offeredAtMs } = entry
    for (const claim of entry.claims) {
      const { error, atMs } = claim
      if (error === undefined) continue
      stage.reached.add(error.code)
      const own = { entry, topic: record.topic, partition: error.partition }
      const isOwn = isFinal(entry, claim) && entry.transaction === null
      const fromMs = entry.transaction?.beganAtMs ?? offeredAtMs
      const subject = { producer, fromMs, untilMs: atMs, ...(isOwn || error.code === 'ABORTED' ? own : {}) }
      ledger.require(hasCause(stage, error, subject), () => `#${entry.id} failed for no cause: ${showError(error)}`)
    }
  }
  for (const call of ledger.failedCalls) {
    const { what, error } = call
    ledger.require(hasCause(stage, error, call), () => `${what} failed for no cause: ${showError(error)}`)
  }
  auditInvalidBatches(stage)
}

/** A broker's refusal is no excuse if the producer spoilt the batch. */
function auditInvalidBatches({ history, ledger, plan }: Stage): void {
  const isBad = ({ record: { topic, key, timestamp }, offeredAtMs }: Entry): boolean =>
    (key === null && plan.topics[topic].compacted === true) || Number(timestamp) > EPOCH_MS + offeredAtMs
  for (const { kafkaCode, isInjected, batch } of history.find('error', { fromMs: 0, untilMs: Infinity })) {
    if (batch === undefined || isInjected || !INVALID.includes(kafkaCode as string)) continue
    const ids = idsOf(batch)
    const hasBadRecord = ids.some((id) => isBad(ledger.entries[id]))
    ledger.require(hasBadRecord, () => `the batch of #${ids[0]} has only sound records, and drew ${kafkaCode}`)
  }
}

function hasCause(stage: Stage, error: ProducerError, subject: Subject): boolean {
  const { plan, clients, history, ledger } = stage
  const { producer, entry, untilMs } = subject
  const ever = { producer, fromMs: 0, untilMs }
  const lately = { ...subject, fromMs: subject.fromMs - NEWS_DELAY_MS }
  const cause = error.cause instanceof ProducerError ? error.cause : undefined
  const candidates = entry ? [entry] : ledger.entries.filter((each) => each.producer === producer)
  switch (error.code) {
    case 'STOPPED':
      return mayStop(stage, entry) && cause !== undefined && hasCause(stage, cause, ever)
    case 'TRANSACTION_ABORTED':
      // A stale epoch may be a rival's work. Only a transaction that has had its time may take it for a timeout.
      if (error.kafkaCode !== undefined) return mayHaveTimedOut(stage, subject)
      return cause === undefined || hasCause(stage, cause, subject)
    case 'DELIVERY_TIMEOUT':
      return hasTimedOut(stage, subject)
    case 'ABORTED':
      // A stream ends at its first refusal.
      if (entry?.route === 'stream' && !entry.isAccepted) return true
      return candidates.some(({ signals }) => signals.some(({ aborted }) => aborted))
    case 'CLOSED':
      return clients[producer].closedAtMs <= untilMs
    case 'BUFFER_FULL':
      return !entry?.isAccepted && plan.options.maxBufferBytes !== undefined
    case 'OFFLINE':
      return (
        plan.options.whenOffline === 'fail' && (!entry?.isAccepted || candidates.some(({ route }) => route === 'send'))
      )
    case 'INVALID_STATE':
      return candidates.some(({ route, transaction }) => route === 'stream' && transaction !== null)
    case 'UNKNOWN_PARTITION':
      return error.partition === STRAY_PARTITION || isAddedPartition(stage, error)
    case 'FENCED':
      return wasFenced(stage, ever) || (history.has('protocol v1', ever) && mayHaveTimedOut(stage, ever))
    case 'UNSUPPORTED':
      // A broker too old to raise epochs or verify writes cannot be made safe after a request has gone unanswered.
      return plan.options.transactionalId !== undefined && !verifiesWrites(plan)
    case 'UNKNOWN_TOPIC':
      return answers(stage, 'UNKNOWN_TOPIC_OR_PARTITION', lately).length > 0
    case 'AUTHORIZATION_FAILED':
      return answers(stage, error.kafkaCode, lately).length > 0
    case 'RECORD_TOO_LARGE':
      if (error.kafkaCode !== undefined) return wasRefused(stage, error, subject)
      return history.find('hang-up', subject).some((hangUp) => blames(hangUp, entry))
    case 'BROKER_REFUSED':
      return wasRefused(stage, error, subject)
    default:
      return false
  }
}

function mayStop({ plan }: Stage, entry: Entry | undefined): boolean {
  if (entry === undefined || entry.route === 'sendAll' || entry.route === 'stream') return true
  return entry.scope.failureMode === 'stop' || plan.scopes[0].failureMode === 'stop'
}

function hasTimedOut({ plan, ledger }: Stage, { entry, producer, fromMs, untilMs }: Subject): boolean {
  const isDue = ({ offeredAtMs, unseenMs, timeoutMs }: Entry): boolean =>
    untilMs - offeredAtMs + unseenMs >= timeoutMs * EARLIEST_SHARE
  if (entry !== undefined) return isDue(entry)
  if (untilMs - fromMs >= plan.options.deliveryTimeoutMs * EARLIEST_SHARE) return true
  return ledger.entries.some((each) => each.producer === producer && each.offeredAtMs >= fromMs && isDue(each))
}

/** Stale metadata, or a topic that is made anew, lacks the partitions that were added. */
function isAddedPartition({ plan }: Stage, { topic = '', partition = 0 }: ProducerError): boolean {
  return partition >= plan.topics[topic].partitions
}

function answers({ history }: Stage, kafkaCode: string | undefined, subject: Subject): Incident[] {
  return history.find('error', subject).filter((answer) => answer.kafkaCode === kafkaCode)
}

function holds({ batch }: Incident, entry: Entry | undefined): boolean {
  return entry === undefined || (batch !== undefined && idsOf(batch).includes(entry.id))
}

/** Whether the broker named this record, or had no other to mean. */
function blames({ batch, culprits }: Incident, entry: Entry | undefined): boolean {
  if (entry === undefined || batch === undefined) return entry === undefined
  const position = idsOf(batch).indexOf(entry.id)
  return position !== -1 && (batch.count === 1 || culprits?.includes(position) === true)
}

function wasRefused(stage: Stage, error: ProducerError, subject: Subject): boolean {
  const { kafkaCode, outcome } = error
  const { entry } = subject
  // A batch that was not stored, and that no error explains, was overtaken by a later one.
  if (kafkaCode === undefined && outcome === 'not-written') return mayBeOvertaken(stage, subject)
  if (kafkaCode === undefined) return seemsReplaced(stage, subject) || mayHaveLostTrack(stage, subject)
  if (LOST_EPOCH.includes(kafkaCode)) {
    if (stage.plan.options.transactionalId === undefined) return mayHaveLostTrack(stage, subject)
    return (
      wasFenced(stage, { ...subject, fromMs: 0 }) || mayHaveTimedOut(stage, subject) || wasForgotten(stage, subject)
    )
  }
  // Any other error passes, and can only be the last thing heard of a batch that nothing could settle.
  if (!FINAL_REFUSALS.includes(kafkaCode)) return mayHaveLostTrack(stage, subject)
  const given = answers(stage, kafkaCode, subject)
  if (outcome === 'unknown' && given.length > 0 && wasForgotten(stage, subject)) return true
  // The log was all that could settle the batch, and this was the answer to reading it.
  if (outcome === 'unknown' && given.some(({ api }) => api === 'Fetch' || api === 'ListOffsets')) return true
  if (kafkaCode === 'UNKNOWN_SERVER_ERROR') return given.some((answer) => holds(answer, entry))
  // A batch that may be written cannot be split, so its sound records fail with the bad one.
  return RECORD_FAULTS.includes(kafkaCode) && given.some((it) => (outcome === 'unknown' ? holds : blames)(it, entry))
}

/** Whether neither a retry nor the log could settle a batch's place among its producer's sequences. */
function mayHaveLostTrack(stage: Stage, subject: Subject): boolean {
  const { history, ledger, plan } = stage
  const { producer, fromMs, untilMs } = subject
  if (wasForgotten(stage, subject) || history.has('hole', subject) || history.has('hang-up', subject)) return true
  // The log may not be read, or the sequences of a batch that was refused for good are missing before this one's.
  const lately = { ...subject, fromMs: fromMs - NEWS_DELAY_MS }
  if (history.find('error', lately).some(({ kafkaCode }) => FINAL_REFUSALS.includes(kafkaCode as string))) return true
  // Before Kafka 4.0 the log shows a batch that too few replicas hold, and an old batch is not sent again.
  const underReplicated = answers(stage, 'NOT_ENOUGH_REPLICAS_AFTER_APPEND', subject)
  const isOld = ({ batch }: Incident): boolean => Number(batch?.maxTimestamp) < EPOCH_MS - FORGOTTEN_AGE_MS
  if (Number(plan.cluster.profile) < 4 && underReplicated.some(isOld)) return true
  if (plan.options.transactionalId === undefined) return false
  // A leader that verifies writes refuses sequences above that of a late one, until an abort.
  if (verifiesWrites(plan) && isLate(stage, { ...subject, fromMs: 0 }, ['Produce'])) return true
  // In a transaction no batch is renumbered, so any other failure leaves a gap.
  const others = ledger.settlements.filter(({ error }) => error && !LOST_TRACK.includes(error.kafkaCode as string))
  return others.some((it) => it.producer === producer && it.atMs >= fromMs && it.atMs <= untilMs)
}

/** When the producer last wrote to the partition before the period. */
function lastWriteMs({ logs }: Stage, { producer, topic, partition, fromMs }: Subject): number {
  const last = logs.appends.findLast(
    (it) => it.producer === producer && it.topic === topic && it.partition === partition && it.atMs < fromMs,
  )
  return last?.atMs ?? 0
}

/** Whether the partition lost its state between that write and the period's end. */
function wasForgotten(stage: Stage, subject: Subject): boolean {
  return stage.history.has('forgotten', { ...subject, fromMs: lastWriteMs(stage, subject) })
}

/** As `wasForgotten`. A producer that has been idle must expect that, and send one batch at a time. */
export function mayBeOvertaken(stage: Stage, subject: Subject): boolean {
  const wasIdle = subject.topic !== undefined && subject.fromMs - lastWriteMs(stage, subject) > FORGETTABLE_MS
  return wasIdle ? stage.history.has('forgotten', subject) : wasForgotten(stage, subject)
}

function isLate({ history }: Stage, subject: Subject, apis: readonly string[]): boolean {
  return history.find('late request', subject).some(({ api }) => apis.includes(api as string))
}

/** A producer may learn of a loss long after it, even from a stale broker's memory of the time before. */
function seemsReplaced({ history }: Stage, { untilMs }: Period): boolean {
  return history.has('loss', { fromMs: 0, untilMs })
}

/** Whether anything but its own timeout has taken the producer's epoch from it. */
function wasFenced(stage: Stage, subject: Subject): boolean {
  const { history, plan } = stage
  const { producer, untilMs } = subject
  const [first] = history.find('claim', { producer, fromMs: 0, untilMs })
  const since = { fromMs: first?.atMs ?? 0, untilMs }
  const hasRival = verifiesWrites(plan) && history.find('claim', since).some((claim) => claim.producer !== producer)
  // To the coordinator, these requests look like a rival's when they come late.
  const apis = ['InitProducerId', 'AddPartitionsToTxn', 'AddOffsetsToTxn']
  const isSelfMade = isLate(stage, { producer, ...since }, apis)
  // Kafka aborts the open transaction before it looks at the epoch of an InitProducerId, even a predecessor's.
  const hasLatePredecessor =
    verifiesWrites(plan) && history.find('late request', since).some(({ api }) => api === 'InitProducerId')
  return (
    hasRival || isSelfMade || hasLatePredecessor || history.has('early abort', since) || seemsReplaced(stage, since)
  )
}

/** Whether one of the producer's transactions in this period was open for about `transactionTimeoutMs`. */
export function mayHaveTimedOut({ ledger, plan }: Stage, { producer, fromMs, untilMs }: Subject): boolean {
  const limitMs = (plan.options.transactionTimeoutMs as number) * EARLIEST_SHARE
  return ledger.transactions.some(
    (it) =>
      it.producer === producer && it.overAtMs > fromMs && Math.min(it.overAtMs, untilMs) - it.beganAtMs >= limitMs,
  )
}
