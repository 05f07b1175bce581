import type { RecordFields } from '../../../protocol/record.ts'
import type { ProducerError } from '../../api/errors.ts'
import type { Batch, Owner, Waiter } from './batch.ts'
import type { BatchStore } from './batch-store.ts'
import { NO_PARTITION } from './topic.ts'

// Moving records between batches is rare, so they are decoded on demand rather than remembered.

const MAX_UNHALVED_RECORDS = 64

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

/** The batch's records, cut before each one for which `cutsBefore` holds. */
export function groupsOf(batch: Batch, cutsBefore: (entry: Entry) => boolean): Entry[][] {
  const groups: Entry[][] = []
  for (const entry of entriesOf(batch)) {
    if (cutsBefore(entry) || entry.index === 0) groups.push([])
    groups[groups.length - 1].push(entry)
  }
  return groups
}

/** Puts a batch for each of those groups in the batch's place, and returns them. */
export function split(store: BatchStore, batch: Batch, cutsBefore: (entry: Entry) => boolean): Batch[] {
  const pieces = groupsOf(batch, cutsBefore).map((group) => pieceOf(store, batch, group))
  replace(store, batch, pieces)
  return pieces
}

/**
 * Gives each withdrawn record a batch of its own, in front of the rest, and returns those with their errors. A long
 * remainder is halved, so that withdrawing records one at a time does not copy all the others each time.
 */
export function takeOutWithdrawn(store: BatchStore, batch: Batch): Map<Batch, ProducerError> {
  const withdrawn = new Map<Batch, ProducerError>()
  const kept: Entry[] = []
  for (const entry of entriesOf(batch)) {
    if (entry.waiter?.withdrawal) withdrawn.set(pieceOf(store, batch, [entry]), entry.waiter.withdrawal)
    else kept.push(entry)
  }
  const groups = kept.length > MAX_UNHALVED_RECORDS ? [kept.splice(0, kept.length >> 1), kept] : [kept]
  const rest = groups.filter((group) => group.length > 0).map((group) => pieceOf(store, batch, group))
  replace(store, batch, [...withdrawn.keys(), ...rest])
  return withdrawn
}
