import { join } from 'node:path'
import { ProducerError } from '../../index.ts'
import type { Context } from '../context.ts'
import { diskFault, ifMissing } from '../faults.ts'
import { Semaphore } from '../tasks.ts'
import type { CommitGroup } from './commit-group.ts'
import { type Cursor, type Place, placeAt } from './cursor.ts'
import { DamageKeeper, type Loss } from './damage.ts'
import { totalOf } from './gauges.ts'
import { CURSOR_FILE, type EntryFile, parseEntryFile } from './layout.ts'
import { PositionKeeper } from './position.ts'
import type { RecoveryScan } from './recovery-scan.ts'
import { findRun, type Run } from './scan.ts'

/** Records that were read together from one segment, and the place after them. */
export interface Chunk {
  readonly segment: EntryFile
  readonly run: Run
  readonly firstSequence: number
  readonly next: Place
}

/** One topic's files: its segments, as far as they are synced, and its cursor. */
export class Log {
  readonly topic: string
  readonly folder: string
  readonly segments: EntryFile[]
  readonly cursor: Cursor
  readonly damage: DamageKeeper
  readonly position: PositionKeeper
  /** The place after the last synced record. */
  end: Place
  /** Whether the folder and the cursor file exist. */
  isOnDisk = false
  /** Adding and deleting files takes a turn here, so the two never overlap. */
  readonly turns = new Semaphore()
  readonly #context: Context
  readonly #cursorPath: string
  readonly #cursorTurns = new Semaphore()
  #cursorIdentity: string | null = null
  #savedEnd: Place | null = null
  #isSaveFailing = false

  constructor(context: Context, found: RecoveryScan) {
    this.#context = context
    this.topic = found.topic
    this.folder = found.folder
    this.segments = found.segments
    this.cursor = found.cursor
    this.end = found.end
    this.damage = new DamageKeeper(context, found)
    this.position = new PositionKeeper(context.files, found)
    this.#cursorPath = join(found.folder, CURSOR_FILE)
    context.usage.resized(totalOf(found.segments, 'bytes'))
  }

  /** Takes in records that have been synced at the end of a segment. */
  extend({ segment, bytes, count, position }: CommitGroup): void {
    if (segment.bytes === 0) this.segments.push(segment)
    segment.bytes += bytes
    this.end = { sequence: this.end.sequence + count, segmentId: segment.id, position: segment.bytes }
    this.position.advance(this.end, position)
  }

  /** Cuts off a torn tail. What a killed process wrote may be only in the page cache, so it is synced first. */
  async recover({ tornBytes, leftovers, isCursorLost, positionFile }: RecoveryScan): Promise<void> {
    const context = this.#context
    const last = this.segments.at(-1)
    if (last !== undefined && last.number === this.end.sequence) {
      await this.#removeSegment(last)
      this.end = placeAt(last.number)
    } else if (last !== undefined) {
      await context.files.cutAndSync(last.path, tornBytes > 0 ? last.bytes : null)
    }
    for (const path of leftovers) await context.files.remove(path)
    await context.files.syncFolder(this.folder)
    await context.files.disk.writeFile(this.#cursorPath, '', { flag: 'a' })
    this.#cursorIdentity = context.files.identityOf(this.#cursorPath)
    this.isOnDisk = true
    if (tornBytes > 0) context.log('warn', `The spool cut an unfinished write of ${tornBytes} bytes off ${last?.path}.`)
    if (isCursorLost) {
      context.log('warn', `${this.#cursorPath} is missing or damaged. Nothing is lost, but records may repeat.`)
    }
    if (positionFile?.generation === null && this.position.last === null) {
      context.log('error', `The position file in ${this.folder} is damaged, so the topic's last position is lost.`)
    }
    await this.saveCursor()
  }

  /** Makes the folder and the cursor file, or makes them again if they were deleted. Call it inside `turns`. */
  async ensureFolder(): Promise<void> {
    const { claim, files, settings } = this.#context
    await claim.check()
    if (this.isOnDisk && files.isInPlace(this.#cursorPath, this.#cursorIdentity)) return
    if ((await files.disk.mkdir(this.folder, { recursive: true })) === undefined) await this.#refuseForeignSegments()
    await this.#cursorTurns.run(() => files.replace(this.#cursorPath, [this.cursor.encode(this.topic, this.end)]))
    await files.syncFolder(settings.dir)
    this.#cursorIdentity = files.identityOf(this.#cursorPath)
    this.isOnDisk = true
  }

  /** The deletion of the segments is synced first. Without the cursor, any that came back would be delivered again. */
  async removeFolder(): Promise<void> {
    const { files } = this.#context
    await files.syncFolder(this.folder).catch(ifMissing)
    this.isOnDisk = false
    await this.#cursorTurns.run(() => files.remove(this.#cursorPath))
    // A file that someone else put there keeps the folder.
    await files.disk.rmdir(this.folder).catch(() => {})
  }

  get hasUnsavedEnd(): boolean {
    return this.end !== this.#savedEnd
  }

  /** Never rejects. A failure can only cause repeats, and delivery must go on, because that is what frees a full disk. */
  saveCursor({ durably = false } = {}): Promise<void> {
    return this.#cursorTurns.run(async () => {
      if (!this.isOnDisk) return
      try {
        this.#savedEnd = this.end
        const page = this.cursor.encode(this.topic, this.end)
        await this.#context.files.use(this.#cursorPath, 'r+', async (file) => {
          await this.#context.files.writeAt(file, 0, [page])
          if (durably) await file.datasync()
        })
        this.#isSaveFailing = false
      } catch (cause) {
        const { message } = diskFault(`save ${this.#cursorPath}, so records may repeat after a restart`, cause)
        if (!this.#isSaveFailing) this.#context.log('error', message)
        this.#isSaveFailing = true
      }
    })
  }

  /** The oldest segments whose records are all settled, up to the one that is still being written. */
  spentSegments(written: EntryFile | null): EntryFile[] {
    const { sequence } = this.cursor.place
    const kept = this.segments.findIndex((segment, index) => segment === written || this.#endOf(index) > sequence)
    return this.segments.slice(0, kept === -1 ? undefined : kept)
  }

  /** The cursor is synced first, or after a power cut it could point into a deleted file. */
  async removeSegments(spent: readonly EntryFile[]): Promise<void> {
    if (spent.length === 0) return
    await this.saveCursor({ durably: true })
    await this.position.cover(this.#endOf(spent.length - 1))
    for (const segment of spent) await this.#removeSegment(segment)
  }

  /** Reads the next records from `place`, which must be before the end, or finds that they are lost. */
  async read(place: Place, wantedBytes: number, maxCount: number): Promise<Chunk | { loss: Loss; next: Place }> {
    const { files } = this.#context
    const { sequence } = place
    const after = this.segments.findIndex(({ number }) => number > sequence)
    const index = (after === -1 ? this.segments.length : after) - 1
    const endSequence = this.#endOf(index)
    // The segment is copied so that its size still matches `endSequence` if records are appended during the read.
    const segment = index < 0 ? null : { ...this.segments[index] }
    const position = place.segmentId === segment?.id ? place.position : 0
    const count = Math.min(maxCount, endSequence - sequence)
    const find = (from: EntryFile) =>
      files.use(from.path, 'r+', (file) => findRun(file, from, position, sequence - from.number, wantedBytes, count))
    const found = segment && (await find(segment).catch(ifMissing))
    if (segment === null || found === null) {
      const loss = { sequence, records: endSequence - sequence, file: null, from: 0, to: 0 }
      return { loss, next: placeAt(endSequence) }
    }
    const { run, skipped } = found
    const segmentId = segment.id
    const resumesAt = run === null ? endSequence : Math.min(segment.number + run.firstIndex, endSequence)
    if (run !== null && resumesAt === sequence && skipped.from === skipped.to) {
      const next = { sequence: segment.number + run.endIndex, segmentId, position: run.endPosition }
      return { segment, run, firstSequence: sequence, next }
    }
    const loss = { sequence, records: resumesAt - sequence, file: segment, ...skipped }
    return { loss, next: { sequence: resumesAt, segmentId, position: skipped.to } }
  }

  /** Two logs in one folder would number their records alike, and the next `open` would pass over some of each. */
  async #refuseForeignSegments(): Promise<void> {
    const own = new Set(this.segments.map(({ path }) => path))
    const names = await this.#context.files.disk.readdir(this.folder)
    const found = names.flatMap((name) => parseEntryFile(this.folder, 'log', name) ?? [])
    if (found.every(({ path }) => own.has(path))) return
    this.isOnDisk = false
    const message = `${this.folder} holds segments that were put there while the spool was open. Close the spool and open it again.`
    throw new ProducerError('SPOOL_FAILED', message, { topic: this.topic, outcome: 'not-written' })
  }

  /** The sequence number after a segment's last record. */
  #endOf(index: number): number {
    return this.segments[index + 1]?.number ?? this.end.sequence
  }

  async #removeSegment(segment: EntryFile): Promise<void> {
    await this.#context.files.remove(segment.path)
    this.segments.splice(this.segments.indexOf(segment), 1)
    this.#context.usage.resized(-segment.bytes)
  }
}
