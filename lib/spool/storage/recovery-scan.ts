// Finds out what a spool's folder holds. It changes nothing, and reads only headers and what no cursor vouches for.
import type { FileHandle } from 'node:fs/promises'
import fs from 'node:fs/promises'
import { basename, join } from 'node:path'
import { ProducerError } from '../../index.ts'
import { ifMissing } from '../faults.ts'
import { Semaphore } from '../tasks.ts'
import { CURSOR_BYTES, Cursor, type Place, placeAt } from './cursor.ts'
import { readAt, TEMPORARY_SUFFIX, withFile } from './files.ts'
import type { IdRanges } from './id-ranges.ts'
import {
  CURSOR_FILE,
  DAMAGED_SUFFIX,
  decodeHeader,
  type EntryFile,
  type EntryFileKind,
  folderNameOf,
  MAX_HEADER_BYTES,
  parseEntryFile,
  TOPIC_FOLDER,
} from './layout.ts'
import { countOf, endOf, scan } from './scan.ts'

const FOLDERS_AT_ONCE = 8

export interface RejectedFile extends EntryFile {
  count: number
  /** Known once this process has read or written the file. */
  idRanges?: IdRanges | undefined
}

export interface RecoveryScan {
  readonly topic: string
  readonly folder: string
  /** The last one's `bytes` leaves out its torn tail. */
  readonly segments: EntryFile[]
  readonly tornBytes: number
  readonly logEnd: Place
  readonly cursor: Cursor
  /** Whether the cursor file is missing or damaged, so that delivery starts again from the oldest segment. */
  readonly isCursorLost: boolean
  readonly rejectedFiles: RejectedFile[]
  readonly damagedNames: string[]
  /** Files that a crash left half made. */
  readonly leftovers: string[]
}

/** The found of a topic that has nothing on disk. */
export function emptyScan(dir: string, topic: string): RecoveryScan {
  const lists = { segments: [], rejectedFiles: [], damagedNames: [], leftovers: [] }
  const folder = join(dir, folderNameOf(topic))
  return {
    topic,
    folder,
    tornBytes: 0,
    logEnd: placeAt(0),
    cursor: new Cursor(placeAt(0)),
    isCursorLost: false,
    ...lists,
  }
}

/** A file that vanishes meanwhile is left out, so it is safe beside a process that has the spool open. */
export async function scanSpool(dir: string): Promise<RecoveryScan[]> {
  const semaphore = new Semaphore(FOLDERS_AT_ONCE)
  const names = (await fs.readdir(dir)).filter((name) => TOPIC_FOLDER.test(name)).sort()
  const scans = await Promise.all(names.map((name) => semaphore.run(() => scanFolder(join(dir, name)))))
  return scans.filter((found) => found !== null)
}

async function scanFolder(folder: string): Promise<RecoveryScan | null> {
  const names = ((await fs.readdir(folder).catch(ifMissing)) ?? []).sort()
  const cursorPath = join(folder, CURSOR_FILE)
  const page = (await reading(cursorPath, (file) => readAt(file, 0, CURSOR_BYTES))) ?? Buffer.alloc(0)
  const segments = await listFiles(folder, 'log', names)
  const setAside = await listFiles(folder, 'rejected', names)
  const topic = await findTopic(folder, decodeHeader(page, cursorPath)?.topic, [...segments, ...setAside])
  if (topic === null) return null

  const saved = Cursor.decode(page, cursorPath)
  const { logEnd, tornBytes } = await findEnd(segments.at(-1), saved?.logEnd ?? placeAt(0))
  const rejectedFiles: RejectedFile[] = []
  for (const file of setAside) {
    rejectedFiles.push({
      ...file,
      count: (await headerOf(file))?.count ?? (await lastPlaceIn(file, placeAt(0), 0)).sequence,
    })
  }
  return {
    topic,
    folder,
    segments,
    tornBytes,
    logEnd,
    cursor: saved?.cursor ?? new Cursor(placeAt(segments[0]?.number ?? 0)),
    isCursorLost: saved === null && segments.length > 0,
    rejectedFiles,
    damagedNames: names.filter((name) => name.endsWith(DAMAGED_SUFFIX)),
    leftovers: names.filter((name) => name.endsWith(TEMPORARY_SUFFIX)).map((name) => join(folder, name)),
  }
}

async function listFiles(folder: string, kind: EntryFileKind, names: string[]): Promise<EntryFile[]> {
  const files = names.flatMap((name) => parseEntryFile(folder, kind, name) ?? [])
  const stats = await Promise.all(files.map(({ path }) => fs.stat(path).catch(ifMissing)))
  return files.flatMap((file, index) => (stats[index] === null ? [] : { ...file, bytes: stats[index].size }))
}

/** Every file's header has the name, and the folder's hash tells whether a candidate is right. */
async function findTopic(folder: string, inCursor: string | undefined, files: EntryFile[]): Promise<string | null> {
  const name = basename(folder)
  const fits = (topic: string | undefined): topic is string => topic !== undefined && folderNameOf(topic) === name
  for (const topic of [inCursor, TOPIC_FOLDER.exec(name)?.[1]]) if (fits(topic)) return topic
  for (const file of files) {
    const topic = (await headerOf(file))?.topic
    if (fits(topic)) return topic
  }
  if (files.length === 0) return null
  const message = `${folder} holds records, but no file in it names its topic. Give it its old name, or move it out of the spool.`
  throw new ProducerError('SPOOL_FAILED', message)
}

/** What cannot be read after the last sound entry is a torn write, unless the cursor says that it had been synced. */
async function findEnd(last: EntryFile | undefined, synced: Place): Promise<{ logEnd: Place; tornBytes: number }> {
  if (last === undefined) return { logEnd: synced, tornBytes: 0 }
  await headerOf(last)
  const start = synced.segmentId === last.id ? synced : { sequence: last.number, segmentId: last.id, position: 0 }
  const end = await lastPlaceIn(last, start, last.number)
  if (end.sequence < synced.sequence || end.position > last.bytes) return { logEnd: synced, tornBytes: 0 }
  const tornBytes = last.bytes - end.position
  last.bytes = end.position
  return { logEnd: end, tornBytes }
}

async function lastPlaceIn(file: EntryFile, start: Place, firstSequence: number): Promise<Place> {
  let end = start
  await reading(file.path, async (handle) => {
    for await (const { run } of scan(handle, file, start.position, start.sequence - firstSequence)) {
      if (run === null) return
      end = { sequence: firstSequence + run.firstIndex + countOf(run), segmentId: file.id, position: endOf(run) }
    }
  })
  return end
}

function headerOf({ path }: EntryFile): Promise<ReturnType<typeof decodeHeader>> {
  return reading(path, async (file) => decodeHeader(await readAt(file, 0, MAX_HEADER_BYTES), path))
}

function reading<Result>(path: string, work: (file: FileHandle) => Promise<Result>): Promise<Result | null> {
  return withFile(path, 'r', work).catch(ifMissing)
}
