import { ProducerError } from '../../index.ts'
import { nextTurn, withDetails } from '../borrowed.ts'
import type { Context } from '../context.ts'
import { diskFault, ifMissing } from '../faults.ts'
import { type Deferred, deferred } from '../tasks.ts'
import { inBackground } from '../tracing.ts'
import { BLOCK_BYTES, returnBlocks, takeBlock } from './blocks.ts'
import { EntryWriter, type Fields } from './entry.ts'
import { identityOf, isInPlace, writeAt } from './files.ts'
import { type EntryFile, encodeHeader, newEntryFile } from './layout.ts'
import type { Log } from './log.ts'

/** Where no shared block will do, a group's own double from the first size to the last, so a quiet topic is cheap. */
const FIRST_BLOCK_BYTES = 1024
const MAX_BLOCK_BYTES = 2 ** 20
/**
 * A write up to this size is a copy into the system's cache that costs less than a trip to the thread pool. The sync,
 * which is what waits for the disk, never blocks.
 */
const MAX_BLOCKING_BYTES = 256 * 1024

/** Entries for one segment that share a write and a sync. */
export class CommitGroup {
  readonly segment: EntryFile
  count = 0
  bytes = 0
  /** How many of its records came by `write`, and so have no promise to tell them of a failure. */
  unwatched = 0
  outcome: Deferred | null = null
  readonly #filled: Buffer[] = []
  readonly #borrowed: Buffer[] = []
  #writer: EntryWriter | null = null

  constructor(segment: EntryFile, header: Buffer | null) {
    this.segment = segment
    if (header === null) return
    this.#filled.push(header)
    this.bytes = header.length
  }

  /** Settles when the group is on disk, or never will be. */
  get synced(): Promise<void> {
    this.outcome ??= deferred()
    return this.outcome.promise
  }

  get pieces(): Buffer[] {
    return [...this.#filled, ...this.#partial]
  }

  get #partial(): Buffer[] {
    return this.#writer === null ? [] : [this.#writer.bytes.subarray(0, this.#writer.end)]
  }

  add(index: number, fields: Fields, maxBytes: number): void {
    if (this.#writer === null || this.#writer.end + maxBytes > this.#writer.bytes.length) {
      this.#filled.push(...this.#partial)
      this.#writer = new EntryWriter(this.#newBlock(maxBytes))
    }
    this.bytes += this.#writer.write(this.segment.marker, index, fields)
    this.count++
  }

  /** Call it once, when the group is synced or has failed. */
  release(): void {
    returnBlocks(this.#borrowed)
  }

  #newBlock(neededBytes: number): Buffer {
    const shared = neededBytes <= BLOCK_BYTES ? takeBlock() : undefined
    if (shared !== undefined) this.#borrowed.push(shared)
    const usualBytes = Math.min(Math.max(FIRST_BLOCK_BYTES, 2 * this.bytes), MAX_BLOCK_BYTES)
    return shared ?? Buffer.allocUnsafe(Math.max(usualBytes, neededBytes))
  }
}

function vanished({ path }: EntryFile): string {
  return `The spool's file ${path} was deleted, moved or replaced, so the records that waited in it may be lost. See that nothing else deletes or moves files there.`
}

export interface AppenderListener {
  synced(): void
  /** `unwatched` of the failed records came by `write`. */
  failed(error: ProducerError, unwatched: number): void
}

/** Adds records to one topic's log. It never continues a segment of an earlier `open`, so no id is given twice. */
export class Appender {
  /** The number that the next record gets. */
  nextSequence: number
  readonly #context: Context
  readonly #log: Log
  readonly #listener: AppenderListener
  /** The segment that takes new records. */
  #segment: EntryFile | null = null
  /** Of the file that was made last. */
  #identity: string | null = null
  /** Not yet synced, oldest first. */
  #groups: CommitGroup[] = []
  /** The last of them, until its write begins. */
  #open: CommitGroup | null = null
  /** The size that the segment has once they are written. */
  #plannedBytes = 0
  #isCommitting = false
  /** A segment that may still hold part of a failed write. Nothing is appended until that is gone. */
  #tainted: EntryFile | null = null

  constructor(context: Context, log: Log, listener: AppenderListener) {
    this.#context = context
    this.#log = log
    this.#listener = listener
    this.nextSequence = log.end.sequence
  }

  /** The newest group that is not synced. A group fails with any that fails before it. */
  get lastGroup(): CommitGroup | undefined {
    return this.#groups.at(-1)
  }

  /** The oldest segment that will be written to again. */
  get writtenSegment(): EntryFile | null {
    return this.#groups[0]?.segment ?? this.#segment
  }

  get unsyncedBytes(): number {
    return this.#groups.reduce((sum, { bytes }) => sum + bytes, 0)
  }

  add(fields: Fields, maxBytes: number): CommitGroup {
    const context = this.#context
    const isFull = this.#plannedBytes >= context.settings.segmentBytes
    const bytesBefore = this.#open === null || isFull ? 0 : this.#open.bytes
    const group = this.#open === null || isFull ? this.#openGroup(isFull) : this.#open
    group.add(this.nextSequence - group.segment.number, fields, maxBytes)
    this.nextSequence++
    const addedBytes = group.bytes - bytesBefore
    this.#plannedBytes += addedBytes
    context.bytes += addedBytes
    context.unsyncedBytes += addedBytes
    context.queuedBytes += addedBytes
    return group
  }

  /** Makes the next record begin a new segment, unless some are on their way into this one. */
  seal(): void {
    if (this.#groups.length === 0) this.#segment = null
  }

  /** Takes back what a failed write left in the log. Call it in the log's turn. */
  async repair(): Promise<void> {
    const { files } = this.#context
    const segment = this.#tainted
    if (segment === null) return
    if (this.#log.segments.includes(segment)) {
      const cut = files.use(segment.path, async (file) => {
        await file.truncate(segment.bytes)
        await file.datasync()
      })
      await cut.catch(ifMissing)
    } else {
      await files.remove(segment.path)
      await files.syncFolder(this.#log.folder).catch(ifMissing)
    }
    this.#tainted = null
  }

  #openGroup(isFull: boolean): CommitGroup {
    if (this.#groups.length === 0 && this.#segment !== null && !isInPlace(this.#segment.path, this.#identity)) {
      this.#context.log('error', `${vanished(this.#segment)} New records go to a new file.`)
      this.#segment = null
    }
    let header: Buffer | null = null
    if (this.#segment === null || isFull) {
      this.#segment = newEntryFile(this.#log.folder, 'log', this.nextSequence)
      this.#plannedBytes = 0
      header = encodeHeader(this.#log.topic)
    }
    this.#open = new CommitGroup(this.#segment, header)
    this.#groups.push(this.#open)
    if (!this.#isCommitting) inBackground(() => this.#commitAll())
    return this.#open
  }

  async #commitAll(): Promise<void> {
    this.#isCommitting = true
    do {
      // The appends of one turn share a sync, and so do those that the last sync's promise sets off.
      await nextTurn()
      await this.#log.turns.run(() => this.#commit(this.#groups[0]))
    } while (this.#groups.length > 0)
    this.#isCommitting = false
  }

  async #commit(group: CommitGroup): Promise<void> {
    const context = this.#context
    const log = this.#log
    const { segment } = group
    const isNew = segment.bytes === 0
    if (group === this.#open) this.#open = null
    context.queuedBytes -= group.bytes
    const written = this.#write(group, isNew)
    context.room.changed()
    try {
      await written
    } catch (cause) {
      return this.#fail(cause)
    }
    if (isNew) log.segments.push(segment)
    segment.bytes += group.bytes
    log.end = { sequence: log.end.sequence + group.count, segmentId: segment.id, position: segment.bytes }
    this.#groups.shift()
    context.unsyncedBytes -= group.bytes
    context.appended += group.count
    context.pending += group.count
    context.syncs++
    group.release()
    group.outcome?.resolve()
    this.#listener.synced()
    context.room.changed()
  }

  async #write({ segment, pieces, bytes }: CommitGroup, isNew: boolean): Promise<void> {
    const { claim, files } = this.#context
    if (this.#tainted !== null) await this.repair()
    await this.#log.ensureFolder()
    this.#tainted = segment
    await files.use(
      segment.path,
      async (file) => {
        if (isNew) this.#identity = identityOf(segment.path)
        await writeAt(file, segment.bytes, pieces, bytes <= MAX_BLOCKING_BYTES)
        await file.datasync()
      },
      isNew ? 'wx+' : 'r+',
    )
    if (isNew) await files.syncFolder(this.#log.folder)
    // A file that has been deleted or moved still takes writes and syncs, but no later `open` would find them.
    await claim.check()
    if (!isInPlace(segment.path, this.#identity)) {
      throw new ProducerError('SPOOL_FAILED', vanished(segment), { retriable: true, outcome: 'unknown' })
    }
    this.#tainted = null
  }

  /**
   * A failed sync is never tried again: the system may have dropped the pages and would then report success. The
   * groups behind it fail too, so that none overtakes it.
   */
  async #fail(cause: unknown): Promise<void> {
    const context = this.#context
    const { topic, folder, end } = this.#log
    await this.repair().catch(() => {})
    const fault = diskFault(`write and sync records in ${folder}`, cause)
    const outcome = this.#tainted === this.#groups[0].segment ? 'unknown' : (fault.outcome ?? 'not-written')
    const error = withDetails(fault, { topic, outcome })
    const groups = this.#groups
    context.bytes -= this.unsyncedBytes
    context.queuedBytes -= this.unsyncedBytes - groups[0].bytes
    context.unsyncedBytes -= this.unsyncedBytes
    this.#groups = []
    this.#open = null
    this.#segment = null
    this.nextSequence = end.sequence
    this.#listener.failed(
      error,
      groups.reduce((sum, { unwatched }) => sum + unwatched, 0),
    )
    for (const group of groups) {
      group.release()
      group.outcome?.reject(error)
    }
    context.room.changed()
  }
}
