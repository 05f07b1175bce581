import { payloadBytes } from '../../../protocol/record.ts'
import { type ProducerError, withDetails } from '../../api/errors.ts'
import type { Batch, BatchResult, Owner, Refused, Sifted } from '../accumulator/batch.ts'
import type { BatchStore } from '../accumulator/batch-store.ts'
import { type Entry, entriesOf, groupsOf, pieceOf, replace, split } from '../accumulator/regroup.ts'

// Batching must not change a record's result, so a refused batch is taken apart until only its bad records fail.

/** The most that a record takes beside its payload, bar a timestamp far from the first. */
const RECORD_OVERHEAD_BYTES = 12

export function batchLimitWarning({ wireBytes, queue }: Batch): string {
  return (
    `Topic ${queue.topic.name} refused a batch of ${wireBytes} bytes as too large, so its batches are being cut smaller, ` +
    "which costs time. Set batchBytes for it below the topic's max.message.bytes, or raise that limit."
  )
}

/** Cuts a batch in two, and further where a piece would pass the topic's limit. Returns the pieces. */
export function halve(store: BatchStore, refused: Batch): Batch[] {
  const batch = restore(store, refused)
  let pieceBytes = 0
  return split(store, batch, ({ index, fields }) => {
    const bytes = payloadBytes(fields) + RECORD_OVERHEAD_BYTES
    const cuts = index === batch.count >> 1 || pieceBytes + bytes > batch.queue.topic.sizer.batchLimitBytes
    pieceBytes = cuts ? bytes : pieceBytes + bytes
    return cuts
  })
}

/**
 * Puts one batch of the sound records in the place of one whose bad records the broker has named. The bad ones fail
 * when that batch settles, each in its turn. Returns the batches that took the place.
 */
export function sift(
  store: BatchStore,
  refused: Batch,
  { culprits: named, error }: Refused & { kind: 'invalid' },
): Batch[] {
  const culprits = new Map(refused.sifted?.culprits)
  const batch = restore(store, refused)
  const entries = entriesOf(batch)
  const { topic, partition } = batch.queue
  const failure = withDetails(error, { topic: topic.name, partition, outcome: 'not-written' })
  for (const [position, { index }] of entries.filter(({ index }) => !culprits.has(index)).entries()) {
    if (named.has(position)) culprits.set(index, failure)
  }
  // Nothing may be written after a record whose failure stops the producer, so that one goes alone, to fail first.
  const fatal = entries.find(({ index, owner }) => owner.stopsProducer && culprits.has(index))?.index
  if (fatal !== undefined) return split(store, batch, ({ index }) => index === fatal || index === fatal + 1)

  const nobody: Owner = { policy: batch.policy, stopsProducer: false, retain() {}, release() {}, settled() {} }
  const sound = entries.filter(({ index }) => !culprits.has(index))
  const carrier = pieceOf(
    store,
    batch,
    sound.map((entry): Entry => ({ ...entry, owner: nobody, context: undefined, waiter: null })),
  )
  carrier.sifted = { source: batch, culprits }
  store.swap(batch, carrier)
  return [carrier]
}

/** Gives `report` the records behind a sifted batch, in order, as batches that are all sound or all bad. */
export function reportSifted(
  store: BatchStore,
  carrier: Batch,
  result: BatchResult,
  report: (batch: Batch, result: BatchResult) => void,
): void {
  const { source, culprits } = carrier.sifted as Sifted
  let soundCount = 0n
  source.attempts = carrier.attempts
  for (const group of groupsOf(source, ({ index }) => culprits.get(index) !== culprits.get(index - 1))) {
    const piece = pieceOf(store, source, group)
    const error: ProducerError | undefined = culprits.get(group[0].index)
    if (error !== undefined) report(piece, { kind: 'failed', error })
    else {
      piece.wireBytes = Math.round((carrier.wireBytes * piece.count) / carrier.count)
      const hasOffset = result.kind === 'stored' && result.baseOffset !== null
      report(piece, hasOffset ? { ...result, baseOffset: result.baseOffset + soundCount } : result)
      soundCount += BigInt(piece.count)
    }
    store.free(piece)
  }
  for (const owner of source.runOwners) owner.release()
}

/** If `batch` carries the sound records of another, puts that one back in its place. */
function restore(store: BatchStore, batch: Batch): Batch {
  if (batch.sifted === null) return batch
  const { source } = batch.sifted
  batch.sifted = null
  source.attempts = batch.attempts
  replace(store, batch, [source])
  return source
}
