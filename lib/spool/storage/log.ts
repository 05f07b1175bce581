import { join } from 'node:path'
import { ProducerError } from '../../index.ts'
import type { Context } from '../context.ts'
import { diskFault, ifMissing, isDiskFull } from '../faults.ts'
import { Semaphore } from '../tasks.ts'
import type { CommitGroup } from './commit-group.ts'
import { type Cursor, type Place, placeAt } from './cursor.ts'
import { DamageKeeper } from './damage.ts'
import { appendTimeOf } from './entry.ts'
import { totalOf } from './gauges.ts'
import { CURSOR_FILE, type EntryFile, parseEntryFile } from './layout.ts'
import { PositionKeeper } from './position.ts'
import { endOf, type Opener, type Piece, peekAppendTime, placeIn, readPiece } from './read.ts'
import type { RecoveryScan } from './recovery-scan.ts'

const SEARCH_BYTES = 2 ** 20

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
  /** On the monotonic clock, since when it has had waiting records without a break. */
  backlogSinceMs: number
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
  #lacksRoom = false
  #oldest: { readonly sequence: number; readonly atMs: number | null }
  readonly #open: Opener = (path, work) => this.#context.files.use(path, 'r+', work).catch(ifMissing)

  constructor(context: Context, found: RecoveryScan) {
    this.#context = context
    this.topic = found.topic
    this.folder = found.folder
    this.segments = found.segments
    this.cursor = found.cursor
    this.end = found.end
    this.backlogSinceMs = context.clock.monotonicMs()
    this.damage = new DamageKeeper(context, found)
    this.position = new PositionKeeper(context.files, found)
    this.#oldest = { sequence: found.cursor.place.sequence, atMs: found.oldestAtMs }
    this.#cursorPath = join(found.folder, CURSOR_FILE)
    context.usage.resized(totalOf(found.segments, 'bytes'))
  }

  get hasPending(): boolean {
    return this.cursor.place.sequence < this.end.sequence
  }

  /** Takes in records that have been synced at the end of a segment. */
  extend({ segment, bytes, count, position, firstAtMs }: CommitGroup): void {
    if (!this.hasPending) {
      this.noteOldest(this.end.sequence, firstAtMs)
      this.backlogSinceMs = this.#context.clock.monotonicMs()
    }
    if (segment.bytes === 0) this.segments.push(segment)
    segment.bytes += bytes
    this.end = { sequence: this.end.sequence + count, segmentId: segment.id, position: segment.bytes }
    this.position.advance(this.end, position)
  }

  /** Cuts off a torn tail. What a killed process wrote may be only in the page cache, so it is synced first. */
  async recover({ tornBytes, unprovenBytes, leftovers, isCursorLost, positionFile }: RecoveryScan): Promise<void> {
    const context = this.#context
    const last = this.segments.at(-1)
    if (last !== undefined && last.number === this.end.sequence) {
      await this.#removeSegment(last)
      this.end = placeAt(last.number)
    } else if (last !== undefined) {
      await context.files.writeAgain(last.path, last.bytes - unprovenBytes, last.bytes)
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

  /** Says whether it was saved. A failure can only cause repeats, and delivery must go on, because that is what frees a full disk. */
  saveCursor({ durably = false } = {}): Promise<boolean> {
    return this.#cursorTurns.run(async () => {
      if (!this.isOnDisk) return true
      try {
        this.#savedEnd = this.end
        await this.#context.files.use(this.#cursorPath, 'r+', async (file) => {
          await this.#context.files.writeAt(file, 0, [this.cursor.encode(this.topic, this.end)])
          if (durably) await file.datasync()
        })
        this.#isSaveFailing = false
      } catch (cause) {
        const { message } = diskFault(`save ${this.#cursorPath}, so records may repeat after a restart`, cause)
        if (!this.#isSaveFailing) this.#context.log('error', message)
        this.#isSaveFailing = true
        this.#lacksRoom = isDiskFull(cause)
      }
      return !this.#isSaveFailing
    })
  }

  /** The oldest segments whose records are all settled, up to the one that is still being written. */
  spentSegments(written: EntryFile | null): EntryFile[] {
    const { sequence } = this.cursor.place
    const kept = this.segments.findIndex((segment, index) => segment === written || endOf(this, index) > sequence)
    return this.segments.slice(0, kept === -1 ? undefined : kept)
  }

  /** The cursor is synced first, or after a power cut it could point into a deleted file. */
  async removeSegments(spent: readonly EntryFile[]): Promise<void> {
    if (spent.length === 0) return
    // Where even a page cannot be overwritten on a full disk, only the deletion makes room.
    if (!(await this.saveCursor({ durably: true })) && !this.#lacksRoom) return
    await this.position.cover(endOf(this, spent.length - 1))
    for (const segment of spent) await this.#removeSegment(segment)
  }

  /** Reads the next records from `place`, which must be before the end, or finds that they are lost. */
  read(place: Place, wantedBytes: number, maxCount: number): Promise<Piece> {
    return readPiece(this.#open, this, place, wantedBytes, maxCount)
  }

  /** The place before the first waiting record whose time of append is wanted. It stops at damage, which delivery reports. */
  async findFirst(isWanted: (appendedAtMs: number) => boolean): Promise<Place> {
    let { place } = this.cursor
    for (const end = this.end.sequence; place.sequence < end; ) {
      const piece = await this.read(place, SEARCH_BYTES, Number.POSITIVE_INFINITY)
      if ('loss' in piece) break
      const { bytes, offsets } = piece.run
      const index = offsets.slice(0, -1).findIndex((offset) => isWanted(appendTimeOf(bytes, offset)))
      if (index !== -1) return placeIn(piece, piece.firstSequence + index)
      place = piece.next
    }
    return place
  }

  /** When the oldest waiting record was appended. Until that has been read, it is the time of a record just before. */
  get oldestAtMs(): number | null {
    return this.hasPending ? this.#oldest.atMs : null
  }

  noteOldest(sequence: number, atMs: number | null): void {
    if (sequence >= this.#oldest.sequence) this.#oldest = { sequence, atMs }
  }

  /** Reads the oldest record's time, unless it is known. It never rejects. */
  async findOldest(): Promise<void> {
    const { place } = this.cursor
    if (!this.hasPending || this.#oldest.sequence === place.sequence) return
    const atMs = await peekAppendTime(this.#open, this, place).catch(() => null)
    if (atMs !== null) this.noteOldest(place.sequence, atMs)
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

  async #removeSegment(segment: EntryFile): Promise<void> {
    await this.#context.files.remove(segment.path)
    this.segments.splice(this.segments.indexOf(segment), 1)
    this.#context.usage.resized(-segment.bytes)
  }
}
