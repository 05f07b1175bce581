import { withDetails } from '../../api/errors.ts'
import { ProducerError } from '../../index.ts'
import type { Context } from '../context.ts'
import { diskFault, ifMissing } from '../faults.ts'
import { inBackground } from '../tracing.ts'
import { CommitGroup } from './commit-group.ts'
import type { Fields } from './entry.ts'
import { totalOf } from './gauges.ts'
import { encodeHeader } from './header.ts'
import { type EntryFile, newEntryFile } from './layout.ts'
import type { Log } from './log.ts'

/** A write up to this size blocks, as copying it to the page cache costs less than a trip to the thread pool. */
const MAX_BLOCKING_BYTES = 256 * 1024

/** Hears the result of each commit. On a failure, `unwatched` of the lost records had come by `write`. */
export type OnCommit = (error: ProducerError | null, unwatched: number) => void

/** Adds records to one topic's log. It never continues a segment of an earlier `open`, so no id is given twice. */
export class Appender {
  /** The number that the next record gets. */
  nextSequence: number
  readonly #context: Context
  readonly #log: Log
  readonly #onCommit: OnCommit
  /** The segment that takes new records, and the size that it will have once they are written. */
  #segment: EntryFile | null = null
  #plannedBytes = 0
  /** Identifies the file that was made last. */
  #identity: string | null = null
  /** The groups that are not synced, oldest first. The last stays open for more records until its write begins. */
  readonly #groups: CommitGroup[] = []
  #open: CommitGroup | null = null
  #isCommitting = false
  /** A segment that may still hold part of a failed write. Nothing is appended until that part is gone. */
  #tainted: EntryFile | null = null

  constructor(context: Context, log: Log, onCommit: OnCommit) {
    this.#context = context
    this.#log = log
    this.#onCommit = onCommit
    this.nextSequence = log.end.sequence
  }

  /** Settles when every record so far is on disk, or has failed. */
  get synced(): Promise<void> | undefined {
    return this.#groups.at(-1)?.synced
  }

  /** The oldest segment that will be written to again. */
  get writtenSegment(): EntryFile | null {
    return this.#groups[0]?.segment ?? this.#segment
  }

  get unsyncedBytes(): number {
    return totalOf(this.#groups, 'bytes')
  }

  add(fields: Fields, maxBytes: number): CommitGroup {
    const isFull = this.#plannedBytes >= this.#context.usage.segmentBytesFor(this.#context.settings.segmentBytes)
    const bytesBefore = this.#open === null || isFull ? 0 : this.#open.bytes
    const group = this.#open === null || isFull ? this.#openGroup(isFull) : this.#open
    group.add(this.nextSequence - group.segment.number, fields, maxBytes)
    this.nextSequence++
    this.#plannedBytes += group.bytes - bytesBefore
    this.#context.usage.queued(group.bytes - bytesBefore)
    return group
  }

  /** Makes the next record begin a new segment, unless records are still on their way into this one. */
  seal(): void {
    if (this.#groups.length === 0) this.#segment = null
  }

  /** Makes the next record begin a new segment, even if others are still on their way into this one. */
  roll(): void {
    this.#segment = null
    this.#open = null
  }

  /** Removes what a failed write left in the log. Call it inside `log.turns`. */
  async repair(): Promise<void> {
    const { files } = this.#context
    const segment = this.#tainted
    if (segment === null) return
    if (this.#log.segments.includes(segment)) {
      await files.cutAndSync(segment.path, segment.bytes).catch(ifMissing)
    } else {
      await files.remove(segment.path)
      await files.syncFolder(this.#log.folder).catch(ifMissing)
    }
    this.#tainted = null
  }

  #openGroup(isFull: boolean): CommitGroup {
    const { files } = this.#context
    if (this.#groups.length === 0 && this.#segment !== null && !files.isInPlace(this.#segment.path, this.#identity)) {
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
    const { drops, usage } = this.#context
    this.#isCommitting = true
    do {
      // Waiting a turn lets this turn's appends share a sync, including those made when the last sync resolved.
      await this.#context.clock.nextTurn()
      const [group] = this.#groups
      if (usage.dropsOldest) {
        // A closed group's size is known. Making room takes turns of its own, in this log too.
        this.#close(group)
        await drops.makeRoom()
      }
      await this.#log.turns.run(() => this.#commit(group))
    } while (this.#groups.length > 0)
    this.#isCommitting = false
  }

  #close(group: CommitGroup): void {
    if (group === this.#open) this.#open = null
    this.#context.usage.dequeued(group.bytes)
  }

  async #commit(group: CommitGroup): Promise<void> {
    const { usage } = this.#context
    if (!usage.dropsOldest) this.#close(group)
    try {
      await this.#write(group)
    } catch (cause) {
      return this.#fail(cause)
    }
    this.#log.extend(group)
    usage.synced(group.bytes, group.count)
    this.#groups.shift()?.finish()
    this.#onCommit(null, 0)
    // Only now is it known whether delivery is under way, which decides whether a full spool is worth waiting for.
    usage.room.changed()
  }

  async #write({ segment, pieces, bytes, position, largestEntryBytes }: CommitGroup): Promise<void> {
    const { claim, files, reserve, usage } = this.#context
    const isNew = segment.bytes === 0
    if (this.#tainted !== null) await this.repair()
    await this.#log.ensureFolder()
    await reserve.keep(usage.counts.bytes, largestEntryBytes)
    if (position !== null) await this.#log.position.prepare()
    this.#tainted = segment
    await files.use(segment.path, isNew ? 'wx+' : 'r+', async (file) => {
      if (isNew) this.#identity = files.identityOf(segment.path)
      await files.writeAt(file, segment.bytes, pieces, bytes <= MAX_BLOCKING_BYTES)
      await file.datasync()
    })
    if (isNew) await files.syncFolder(this.#log.folder)
    // A file that has been deleted or moved still takes writes and syncs, but no later `open` would find them.
    await claim.check()
    if (!files.isInPlace(segment.path, this.#identity)) {
      throw new ProducerError('SPOOL_FAILED', vanished(segment), { retriable: true, outcome: 'unknown' })
    }
    this.#tainted = null
  }

  /**
   * A failed sync is never tried again, because the system may have dropped the pages and would then report success.
   * The groups behind it fail too, so that none overtakes it.
   */
  async #fail(cause: unknown): Promise<void> {
    const { topic, folder, end } = this.#log
    await this.repair().catch(() => {})
    const groups = this.#groups.splice(0)
    const fault = diskFault(`write and sync records in ${folder}`, cause)
    const outcome = this.#tainted === groups[0].segment ? 'unknown' : (fault.outcome ?? 'not-written')
    const error = withDetails(fault, { topic, outcome })
    this.#open = null
    this.#segment = null
    this.nextSequence = end.sequence
    for (const group of groups) group.finish(error)
    this.#context.usage.dequeued(totalOf(groups.slice(1), 'bytes'))
    this.#context.usage.dropped(totalOf(groups, 'bytes'))
    this.#onCommit(error, totalOf(groups, 'unwatched'))
  }
}

function vanished({ path }: EntryFile): string {
  return `The spool's file ${path} was deleted, moved or replaced, so the records that waited in it may be lost. See that nothing else deletes or moves files there.`
}
