import fs from 'node:fs/promises'
import { join } from 'node:path'
import { ProducerError } from '../../index.ts'
import type { Context } from '../context.ts'
import { diskFault, ifMissing } from '../faults.ts'
import { Semaphore } from '../tasks.ts'
import { type Cursor, type Place, placeAt } from './cursor.ts'
import type { Loss } from './damage.ts'
import { identityOf, isInPlace, writeAt } from './files.ts'
import { CURSOR_FILE, type EntryFile, parseEntryFile } from './layout.ts'
import type { RecoveryScan } from './recovery-scan.ts'
import { countOf, endOf, type Found, findRun, type Run } from './scan.ts'

/** Records read from the log, or a loss in their stead, and the place after them. */
export type Piece = { readonly next: Place } & (
  | { readonly segment: EntryFile; readonly run: Run }
  | { readonly loss: Loss }
)

/** One topic's files: its segments, as far as they are synced, and its cursor. */
export class Log {
  readonly topic: string
  readonly folder: string
  readonly segments: EntryFile[]
  readonly cursor: Cursor
  /** The place after the last synced record. */
  end: Place
  /** Whether the folder and the cursor file exist. */
  isOnDisk = false
  /** Whoever adds or deletes files takes a turn here. */
  readonly turns = new Semaphore()
  readonly #context: Context
  readonly #cursorPath: string
  readonly #cursorTurns = new Semaphore()
  #cursorIdentity: string | null = null
  #savedEnd: Place | null = null
  #isSaveFailing = false

  constructor(context: Context, { topic, folder, segments, cursor, logEnd }: RecoveryScan) {
    this.#context = context
    this.topic = topic
    this.folder = folder
    this.segments = segments
    this.cursor = cursor
    this.end = logEnd
    this.#cursorPath = join(folder, CURSOR_FILE)
    context.bytes += this.bytes
  }

  get bytes(): number {
    return this.segments.reduce((sum, { bytes }) => sum + bytes, 0)
  }

  /** Cuts off a torn tail. What a killed process wrote may be in the cache alone, so it is synced before it counts. */
  async recover({ tornBytes, leftovers, isCursorLost }: RecoveryScan): Promise<void> {
    const context = this.#context
    const last = this.segments.at(-1)
    if (last !== undefined && last.number === this.end.sequence) {
      await this.#removeSegment(last)
      this.end = placeAt(last.number)
    } else if (last !== undefined) {
      await context.files.use(last.path, async (file) => {
        if (tornBytes > 0) await file.truncate(last.bytes)
        await file.datasync()
      })
    }
    for (const path of leftovers) await context.files.remove(path)
    await context.files.syncFolder(this.folder)
    await fs.appendFile(this.#cursorPath, '')
    this.#cursorIdentity = identityOf(this.#cursorPath)
    this.isOnDisk = true
    if (tornBytes > 0) context.log('warn', `The spool cut an unfinished write of ${tornBytes} bytes off ${last?.path}.`)
    if (isCursorLost) {
      context.log('warn', `${this.#cursorPath} is missing or damaged. Nothing is lost, but records may repeat.`)
    }
  }

  /** Makes the folder and the cursor file, or makes them again if something has taken them away. Call it in a turn. */
  async ensureFolder(): Promise<void> {
    const { claim, files, settings } = this.#context
    await claim.check()
    if (this.isOnDisk && isInPlace(this.#cursorPath, this.#cursorIdentity)) return
    if ((await fs.mkdir(this.folder, { recursive: true })) === undefined) await this.#refuseForeignSegments()
    await this.#cursorTurns.run(() => files.replace(this.#cursorPath, [this.cursor.encode(this.topic, this.end)]))
    await files.syncFolder(settings.dir)
    this.#cursorIdentity = identityOf(this.#cursorPath)
    this.isOnDisk = true
  }

  /** The cursor goes last, as it says that the segments are not missed. */
  async removeFolder(): Promise<void> {
    const { files } = this.#context
    await files.syncFolder(this.folder).catch(ifMissing)
    this.isOnDisk = false
    await this.#cursorTurns.run(() => files.remove(this.#cursorPath))
    // A file that someone else put there keeps the folder.
    await fs.rmdir(this.folder).catch(() => {})
  }

  get hasUnsavedEnd(): boolean {
    return this.end !== this.#savedEnd
  }

  /** A failure can only cause repeats. So delivery goes on, which is what frees a full disk. */
  saveCursor({ durably = false } = {}): Promise<void> {
    return this.#cursorTurns.run(async () => {
      if (!this.isOnDisk) return
      try {
        this.#savedEnd = this.end
        const page = this.cursor.encode(this.topic, this.end)
        await this.#context.files.use(this.#cursorPath, async (file) => {
          await writeAt(file, 0, [page])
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

  /** The oldest segments whose records are all settled, short of the one that is still written to. */
  spentSegments(written: EntryFile | null): EntryFile[] {
    const spent: EntryFile[] = []
    for (const [index, segment] of this.segments.entries()) {
      if (segment === written || this.#endOf(index) > this.cursor.place.sequence) break
      spent.push(segment)
    }
    return spent
  }

  /** The cursor is synced first, or after a power cut it could point into a deleted file. */
  async removeSegments(spent: readonly EntryFile[]): Promise<void> {
    if (spent.length > 0) await this.saveCursor({ durably: true })
    for (const segment of spent) await this.#removeSegment(segment)
  }

  /** `place` must be before the end. */
  async read(place: Place, wantedBytes: number, maxCount: number): Promise<Piece> {
    const { sequence } = place
    const after = this.segments.findIndex(({ number }) => number > sequence)
    const index = (after === -1 ? this.segments.length : after) - 1
    const endSequence = this.#endOf(index)
    // A copy, so that its size and `endSequence` are of one moment, whatever is appended during the read.
    const segment = index < 0 ? null : { ...this.segments[index] }
    const position = place.segmentId === segment?.id ? place.position : 0
    const count = Math.min(maxCount, endSequence - sequence)
    const found: Found | null =
      segment &&
      (await this.#context.files
        .use(segment.path, (file) => findRun(file, segment, position, sequence - segment.number, wantedBytes, count))
        .catch(ifMissing))
    if (segment === null || found === null) {
      const loss = { sequence, records: endSequence - sequence, file: null, from: 0, to: 0 }
      return { loss, next: placeAt(endSequence) }
    }
    const { run, skipped } = found
    const segmentId = segment.id
    const resumesAt = run === null ? endSequence : Math.min(segment.number + run.firstIndex, endSequence)
    if (run !== null && resumesAt === sequence && skipped.from === skipped.to) {
      return { segment, run, next: { sequence: sequence + countOf(run), segmentId, position: endOf(run) } }
    }
    const loss = { sequence, records: resumesAt - sequence, file: segment, ...skipped }
    return { loss, next: { sequence: resumesAt, segmentId, position: skipped.to } }
  }

  /** Two logs in one folder would number their records alike, and the next `open` would pass over some of each. */
  async #refuseForeignSegments(): Promise<void> {
    const own = new Set(this.segments.map(({ path }) => path))
    const found = (await fs.readdir(this.folder)).flatMap((name) => parseEntryFile(this.folder, 'log', name) ?? [])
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
    this.#context.bytes -= segment.bytes
    this.#context.room.changed()
  }
}
