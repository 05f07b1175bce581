// Set-aside records. Their files are replaced whole, so they have no torn tails and can be read without the lock.
import { type ErrorCode, ProducerError } from '../index.ts'
import type { Context } from './context.ts'
import type { DamageKeeper, Loss } from './damage.ts'
import { EntryWriter, entryBytes, type Fields, readEntry } from './entry.ts'
import { diskFault, ifMissing } from './faults.ts'
import { withFile } from './files.ts'
import { encodeHeader, newEntryFile } from './layout.ts'
import type { Choice } from './options.ts'
import { countOf, scan } from './scan.ts'
import type { RejectedFile, Survey } from './survey.ts'
import { Gate } from './tasks.ts'
import type { RejectedRecord } from './types.ts'

/** A file takes more records until it has this size, which bounds the cost of replacing it. */
const FULL_FILE_BYTES = 2 ** 20
const NOTE_HEADER = 'millrace-rejection'

/** What is kept beside a record, as JSON in an extra first header. */
interface Note {
  id: string
  rejectedAt: number
  error: { code: ErrorCode; message: string } & Partial<ProducerError>
}

interface Contents {
  readonly records: RejectedRecord[]
  readonly losses: Loss[]
}

/** One topic's set-aside records. */
export class Shelf {
  readonly files: RejectedFile[]
  readonly #context: Context
  readonly #topic: string
  readonly #folder: string
  readonly #damage: DamageKeeper
  readonly #turns = new Gate()
  /** Files up to this number take no more records, or `resend` could meet again those that it has just sent. */
  #sealedThrough = -1

  constructor(context: Context, { topic, folder, rejectedFiles }: Survey, damage: DamageKeeper) {
    this.files = rejectedFiles
    this.#context = context
    this.#topic = topic
    this.#folder = folder
    this.#damage = damage
    context.bytes += this.bytes
  }

  get count(): number {
    return this.files.reduce((sum, { count }) => sum + count, 0)
  }

  get bytes(): number {
    return this.files.reduce((sum, { bytes }) => sum + bytes, 0)
  }

  /** Gives those that are new: a crash before the cursor was saved brings a record here twice. */
  add(records: readonly RejectedRecord[]): Promise<RejectedRecord[]> {
    return this.#turns.run(async () => {
      const last = this.files.at(-1)
      const held = last === undefined ? [] : (await this.#read(last)).records
      const ids = new Set(held.map(({ id }) => id))
      const added = records.filter(({ id }) => !ids.has(id))
      if (added.length === 0) return added
      if (last !== undefined && last.bytes < FULL_FILE_BYTES && last.number > this.#sealedThrough) {
        await this.#store(last, [...held, ...added])
      } else {
        const number = Math.max(last?.number ?? -1, this.#sealedThrough) + 1
        await this.#store({ ...newEntryFile(this.#folder, 'rejected', number), count: 0 }, added)
      }
      return added
    })
  }

  /** Removes the chosen records, a file's worth at a time, each after `take` has dealt with them. Gives their number. */
  async remove(choice: Choice, take: (records: RejectedRecord[]) => Promise<unknown>): Promise<number> {
    let count = 0
    this.#sealedThrough = this.files.at(-1)?.number ?? this.#sealedThrough
    for (const file of [...this.files]) {
      await this.#turns.run(async () => {
        if (!this.files.includes(file)) return
        const { records: held, losses } = await this.#read(file)
        const chosen = held.filter(({ id }) => choice.hasId(id))
        if (chosen.length > 0) await take(chosen)
        const kept = held.filter(({ id }) => !choice.hasId(id))
        if (chosen.length > 0 || losses.length > 0 || kept.length === 0) await this.#store(file, kept)
        count += chosen.length
      })
    }
    return count
  }

  /** Damage is copied out first, as replacing the file would otherwise destroy it unseen. */
  async #read(file: RejectedFile): Promise<Contents> {
    const contents = await readRejected(this.#topic, file)
    for (const loss of contents.losses) await this.#damage.keep(loss)
    return contents
  }

  async #store(file: RejectedFile, records: readonly RejectedRecord[]): Promise<void> {
    const context = this.#context
    const content = records.length === 0 ? Buffer.alloc(0) : encodeFile(this.#topic, file.marker, records)
    if (records.length === 0) {
      await context.files.remove(file.path)
      await context.files.syncFolder(this.#folder)
      this.files.splice(this.files.indexOf(file), 1)
    } else {
      await context.files.replace(file.path, [content])
      if (!this.files.includes(file)) this.files.push(file)
    }
    context.bytes += content.length - file.bytes
    file.bytes = content.length
    file.count = records.length
    context.room.changed()
  }
}

/** Yields all that can be read, and then throws if anything could not. */
export async function* listShelves(
  shelves: readonly { topic: string; files: readonly RejectedFile[] }[],
  choice: Choice,
): AsyncGenerator<RejectedRecord> {
  let damagedPath: string | null = null
  for (const { topic, files } of shelves.filter((shelf) => choice.hasTopic(shelf.topic))) {
    for (const file of [...files]) {
      const { records, losses } = await readRejected(topic, file).catch((cause) => {
        throw diskFault(`read ${file.path}`, cause)
      })
      if (losses.some((loss) => loss.records > 0)) damagedPath = file.path
      yield* records.filter(({ id }) => choice.hasId(id))
    }
  }
  if (damagedPath === null) return
  const message = `${damagedPath} is damaged, and some set-aside records in it cannot be read. All others were listed. Any resend or discard for its topic moves the damage to a file of its own.`
  throw new ProducerError('SPOOL_FAILED', message)
}

async function readRejected(topic: string, known: RejectedFile): Promise<Contents> {
  const records: RejectedRecord[] = []
  const losses: Loss[] = []
  await withFile(known.path, 'r', async (handle) => {
    // The file may have been replaced since it was listed, and then its count is not known.
    const file = { ...known, bytes: (await handle.stat()).size }
    const count = file.bytes === known.bytes ? known.count : 0
    let index = 0
    for await (const { run, skipped } of scan(handle, file)) {
      const missing = Math.max((run?.firstIndex ?? count) - index, run === null && skipped.to > skipped.from ? 1 : 0)
      if (missing > 0 || skipped.to > skipped.from) losses.push({ sequence: index, records: missing, file, ...skipped })
      if (run === null) return
      for (const offset of run.offsets.slice(0, -1)) records.push(decodeRecord(topic, run.bytes, offset))
      index = run.firstIndex + countOf(run)
    }
  }).catch(ifMissing)
  return { records, losses }
}

function encodeFile(topic: string, marker: number, records: readonly RejectedRecord[]): Buffer {
  const header = encodeHeader(topic, records.length)
  const entries = records.map(({ id, rejectedAt, error, ...fields }): Fields => {
    const { code, message, retriable, outcome, partition, broker, kafkaCode } = error
    const note = { id, rejectedAt, error: { code, message, retriable, outcome, partition, broker, kafkaCode } }
    return { ...fields, headers: [[NOTE_HEADER, JSON.stringify(note)], ...fields.headers] }
  })
  const content = Buffer.alloc(entries.reduce((sum, fields) => sum + entryBytes(fields, true), header.length))
  const writer = new EntryWriter(content, header.copy(content))
  for (const [index, fields] of entries.entries()) writer.write(marker, index, fields)
  return content
}

function decodeRecord(topic: string, bytes: Buffer, offset: number): RejectedRecord {
  const fields = readEntry(bytes, offset)
  const { id, rejectedAt, error }: Note = JSON.parse(String(fields.headers.shift()?.[1]))
  const { code, message, ...details } = error
  return { id, topic, ...fields, error: new ProducerError(code, message, { ...details, topic }), rejectedAt }
}
