// Records that are set aside. Their files are replaced whole, so they have no torn tails and can be read without the lock.
import { type ErrorCode, ProducerError } from '../../index.ts'
import type { Context } from '../context.ts'
import { diskFault, ifMissing } from '../faults.ts'
import type { Choice } from '../options.ts'
import { Semaphore } from '../tasks.ts'
import type { RejectedRecord } from '../types.ts'
import type { Loss } from './damage.ts'
import { EntryWriter, entryBytes, readEntry, type StoredFields } from './entry.ts'
import type { Files } from './files.ts'
import { totalOf } from './gauges.ts'
import { encodeHeader } from './header.ts'
import { overlaps, toIndexes, toRanges } from './id-ranges.ts'
import { newEntryFile } from './layout.ts'
import type { Log } from './log.ts'
import type { RejectedFile } from './recovery-scan.ts'
import { scan } from './scan.ts'

/** A file takes more records up to this size, which bounds the cost of replacing it. */
const FULL_FILE_BYTES = 256 * 1024
/** About what a note adds to a record, apart from the error's message. */
const NOTE_BYTES = 200
const NOTE_HEADER = 'millrace-rejection'

/** What is kept beside a record, as JSON in an extra first header. */
interface Note {
  id: string
  rejectedAt: number
  error: { code: ErrorCode; message: string } & Partial<ProducerError>
}

/** A record as it is stored, with its note. Only one that is asked for is decoded, as making its error is slow. */
interface Entry {
  readonly id: string
  readonly fields: StoredFields
}

interface Contents {
  readonly entries: Entry[]
  readonly losses: Loss[]
}

/** One topic's set-aside records. */
export class DeadLetters {
  readonly files: RejectedFile[]
  readonly #context: Context
  readonly #log: Log
  readonly #turns = new Semaphore()
  /** Files up to this number take no more records, or `resend` could meet again those that it has just sent. */
  #sealedThrough = -1

  constructor(context: Context, log: Log, files: RejectedFile[]) {
    this.files = files
    this.#context = context
    this.#log = log
    context.usage.setAsideResized(totalOf(files, 'bytes'))
  }

  /** Returns the records that are new. After a crash before the cursor was saved, a record comes here a second time. */
  add(records: readonly RejectedRecord[]): Promise<RejectedRecord[]> {
    return this.#turns.run(async () => {
      const last = this.files.at(-1)
      const held = last === undefined ? [] : (await this.#read(last)).entries
      const ids = new Set(held.map(({ id }) => id))
      const wanted = toIndexes(records.map(({ id }) => id))
      for (const file of this.files.filter((each) => each !== last && overlaps(each.idRanges ?? [], wanted))) {
        for (const { id } of (await this.#read(file)).entries) ids.add(id)
      }
      const added = records.filter(({ id }) => !ids.has(id))
      if (added.length === 0) {
        // The attempt that stored them may have ended between its rename and its sync.
        await this.#context.files.syncFolder(this.#log.folder)
        return added
      }
      const entries = added.map(toEntry)
      const bytes = entries.reduce((sum, { fields }) => sum + entryBytes(fields, true), last?.bytes ?? 0)
      const fitsLast = last !== undefined && bytes <= FULL_FILE_BYTES && last.number > this.#sealedThrough
      const number = Math.max(last?.number ?? -1, this.#sealedThrough) + 1
      // Adding to a file takes room for a second copy of it.
      await this.#context.reserve.spendOn((isTight) =>
        fitsLast && !isTight
          ? this.#store(last, [...held, ...entries])
          : this.#store({ ...newEntryFile(this.#log.folder, 'rejected', number), count: 0 }, entries),
      )
      return added
    })
  }

  /** Removes the chosen records, one file at a time, once `take` has dealt with them. Returns their number. */
  async remove(choice: Choice, take: (records: RejectedRecord[]) => Promise<unknown>): Promise<number> {
    let count = 0
    if (choice.indexes === null) this.#sealedThrough = this.files.at(-1)?.number ?? this.#sealedThrough
    for (const file of this.files.filter((each) => mayHold(each, choice))) {
      await this.#turns.run(async () => {
        if (!this.files.includes(file)) return
        const { entries: held, losses } = await this.#read(file)
        const chosen = held.filter(({ id }) => choice.hasId(id))
        if (chosen.length > 0) await take(chosen.map((entry) => toRecord(this.#log.topic, entry)))
        const kept = held.filter(({ id }) => !choice.hasId(id))
        if (chosen.length > 0 || losses.length > 0 || kept.length === 0) {
          await this.#context.reserve.spendOn(() => this.#store(file, kept))
        }
        count += chosen.length
      })
    }
    return count
  }

  /** Damage is copied out first, as replacing the file would otherwise destroy it unseen. */
  async #read(file: RejectedFile): Promise<Contents> {
    const contents = await readRejected(this.#context.files, file)
    for (const loss of contents.losses) await this.#log.damage.keep(loss)
    return contents
  }

  async #store(file: RejectedFile, entries: readonly Entry[]): Promise<void> {
    const context = this.#context
    const content = entries.length === 0 ? Buffer.alloc(0) : encodeFile(this.#log.topic, file.marker, entries)
    if (entries.length === 0) {
      await context.files.remove(file.path)
      await context.files.syncFolder(this.#log.folder).catch(ifMissing)
      this.files.splice(this.files.indexOf(file), 1)
    } else {
      await context.files.replace(file.path, [content])
      if (!this.files.includes(file)) this.files.push(file)
    }
    context.usage.setAsideResized(content.length - file.bytes)
    file.bytes = content.length
    file.count = entries.length
    file.idRanges = toRanges(entries.map(({ id }) => id))
  }
}

/** Divides records so that no one `add` makes a file much larger than a full one. */
export function* inFileLoads<Item extends readonly [unknown, RejectedRecord]>(items: Item[]): Generator<Item[]> {
  for (let start = 0, end = 0; start < items.length; start = end) {
    for (let bytes = 0; end < items.length && bytes < FULL_FILE_BYTES; end++) {
      const [, record] = items[end]
      bytes += entryBytes(record, true) + NOTE_BYTES + record.error.message.length
    }
    yield items.slice(start, end)
  }
}

function mayHold({ idRanges }: RejectedFile, { indexes }: Choice): boolean {
  return idRanges === undefined || indexes === null || overlaps(idRanges, indexes)
}

/** Yields all that can be read, and then throws if anything could not. */
export async function* listDeadLetters(
  files: Files,
  topics: (readonly [topic: string, rejected: RejectedFile[]])[],
  choice: Choice,
): AsyncGenerator<RejectedRecord> {
  let damagedPath: string | null = null
  for (const [topic, rejected] of topics.filter(([name]) => choice.hasTopic(name))) {
    for (const file of rejected.filter((each) => mayHold(each, choice))) {
      const { entries, losses } = await readRejected(files, file).catch((cause) => {
        throw diskFault(`read ${file.path}`, cause)
      })
      if (losses.some((loss) => loss.records > 0)) damagedPath = file.path
      for (const entry of entries) if (choice.hasId(entry.id)) yield toRecord(topic, entry)
    }
  }
  if (damagedPath === null) return
  const message = `${damagedPath} is damaged, and some set-aside records in it cannot be read. All others were listed. Any resend or discard for its topic moves the damage to a file of its own.`
  throw new ProducerError('SPOOL_FAILED', message)
}

async function readRejected(files: Files, known: RejectedFile): Promise<Contents> {
  const entries: Entry[] = []
  const losses: Loss[] = []
  await files.readIfPresent(known.path, async (handle) => {
    // The file may have been replaced since it was listed, and then its count is not known.
    const file = { ...known, bytes: (await handle.stat()).size }
    const count = file.bytes === known.bytes ? known.count : 0
    let index = 0
    for await (const { run, skipped } of scan(handle, file)) {
      const missing = Math.max((run?.firstIndex ?? count) - index, run === null && skipped.to > skipped.from ? 1 : 0)
      if (missing > 0 || skipped.to > skipped.from) losses.push({ sequence: index, records: missing, file, ...skipped })
      if (run === null) return
      for (const offset of run.offsets.slice(0, -1)) {
        const fields = readEntry(run.bytes, offset)
        entries.push({ id: noteOf(fields).id, fields })
      }
      index = run.endIndex
    }
  })
  // A damaged file is read by every removal, until one has copied the damage out. Ranges that a write has noted
  // meanwhile are newer than this reading.
  if (losses.length > 0) known.idRanges = undefined
  else if (entries.length > 0) known.idRanges ??= toRanges(entries.map(({ id }) => id))
  return { entries, losses }
}

function encodeFile(topic: string, marker: number, entries: readonly Entry[]): Buffer {
  const header = encodeHeader(topic, entries.length)
  const content = Buffer.alloc(entries.reduce((sum, { fields }) => sum + entryBytes(fields, true), header.length))
  const writer = new EntryWriter(content, header.copy(content))
  for (const [index, { fields }] of entries.entries()) writer.write(marker, index, fields)
  return content
}

function toEntry({ id, rejectedAt, error, ...fields }: RejectedRecord): Entry {
  const { code, message, retriable, outcome, partition, broker, kafkaCode } = error
  const note = { id, rejectedAt, error: { code, message, retriable, outcome, partition, broker, kafkaCode } }
  return { id, fields: { ...fields, headers: [[NOTE_HEADER, Buffer.from(JSON.stringify(note))], ...fields.headers] } }
}

function toRecord(topic: string, { id, fields }: Entry): RejectedRecord {
  const { rejectedAt, error: noted } = noteOf(fields)
  const { code, message, ...details } = noted
  const error = new ProducerError(code, message, { ...details, topic })
  return { id, topic, ...fields, headers: fields.headers.slice(1), error, rejectedAt }
}

function noteOf({ headers }: StoredFields): Note {
  return JSON.parse(String(headers[0]?.[1]))
}
