import type { RecordFields } from '../../protocol/record.ts'
import { sequenceAfter } from '../../protocol/record-batch.ts'
import { invariant } from '../errors.ts'
import type { Batch, Owner, Waiter } from './batch.ts'
import type { BatchStore } from './batch-store.ts'
import { NO_PARTITION } from './topic.ts'

// Moving records between batches is rare, so they are decoded on demand rather than remembered.

/** One record of a batch, with all that the batch knows of it. */
export interface Entry {
  readonly index: number
  readonly fields: RecordFields
  readonly owner: Owner
  readonly context: unknown
  readonly waiter: Waiter | null
  readonly askedPartition: number
}

export function entriesOf(batch: Batch): Entry[] {
  const waiters = new Map(batch.waiters?.map((waiter) => [waiter.index, waiter]))
  const decode = batch.snapshot()
  let run = 0
  return decode().map((fields, index) => {
    if (index === batch.runEnd(run)) run++
    return {
      index,
      fields,
      owner: batch.runOwners[run],
      context: batch.contexts?.[index],
      waiter: waiters.get(index) ?? null,
      askedPartition: batch.askedPartitions?.[index] ?? NO_PARTITION,
    }
  })
}

/** A sealed batch of some of `source`'s records, with its deadline. Offsets count from 0 again. It is in no queue yet. */
export function pieceOf(store: BatchStore, source: Batch, entries: readonly Entry[]): Batch {
  const piece = store.start(source.queue, entries[0].fields, entries[0].owner, source, null)
  for (const entry of entries) {
    if (entry !== entries[0]) store.extend(piece, entry.fields, null)
    store.attribute(piece, entry.owner, entry.context, entry.waiter)
  }
  if (source.askedPartitions !== null) piece.askedPartitions = entries.map((entry) => entry.askedPartition)
  piece.hasHeldKeys = source.hasHeldKeys
  piece.phase = 'sealed'
  piece.attempts = source.attempts
  return piece
}

/** Puts `pieces` in the place of `source`, all of whose records have a new home by now. */
export function replace(store: BatchStore, source: Batch, pieces: readonly Batch[]): void {
  for (const owner of source.runOwners) owner.release()
  store.remove(source, pieces)
}

/**
 * Cuts a refused batch before each record for which `cutsBefore` holds. The pieces cover the same sequences, and go
 * one at a time. Returns each piece with the position that its first record had.
 */
export function split(store: BatchStore, batch: Batch, cutsBefore: (entry: Entry) => boolean): Map<Batch, number> {
  invariant(!batch.inDoubt, 'a batch in doubt is never split, as the broker would not know the pieces for repeats')
  const groups: Entry[][] = []
  for (const entry of entriesOf(batch)) {
    if (cutsBefore(entry) || entry.index === 0) groups.push([])
    groups[groups.length - 1].push(entry)
  }
  const pieces = new Map<Batch, number>()
  for (const group of groups) {
    const piece = pieceOf(store, batch, group)
    piece.identity = batch.identity
    piece.sequence = sequenceAfter(batch.sequence, group[0].index)
    piece.travelsAlone = true
    pieces.set(piece, group[0].index)
  }
  replace(store, batch, [...pieces.keys()])
  return pieces
}
