// Finds out what a spool's folder holds. It changes nothing, and reads only headers and what lies past a saved log end.
import { basename, join } from 'node:path'
import { ProducerError } from '../../index.ts'
import { ifMissing } from '../faults.ts'
import { Semaphore } from '../tasks.ts'
import { CURSOR_BYTES, Cursor, type Place, placeAt } from './cursor.ts'
import { type Files, readAt, TEMPORARY_SUFFIX } from './files.ts'
import { decodeHeader, type Header } from './header.ts'
import type { IdRanges } from './id-ranges.ts'
import {
  CURSOR_FILE,
  DAMAGED_SUFFIX,
  type EntryFile,
  folderNameOf,
  POSITION_FILE,
  parseEntryFile,
  TOPIC_FOLDER,
} from './layout.ts'
import { findLastPosition, lastPositionIn, type PositionScan, readPositionFile } from './position.ts'
import { type Opener, peekAppendTime } from './read.ts'
import { readHeader, scan } from './scan.ts'

const FOLDERS_AT_ONCE = 8

export interface RejectedFile extends EntryFile {
  count: number
  /** Known once this process has read or written the file. */
  idRanges?: IdRanges | undefined
}

/** What one topic has on disk. */
export interface RecoveryScan {
  readonly topic: string
  readonly folder: string
  /** The last one's `bytes` leaves out its torn tail. */
  readonly segments: EntryFile[]
  readonly tornBytes: number
  /** How many bytes before that tail are not known to have been synced. */
  readonly unprovenBytes: number
  readonly end: Place
  readonly cursor: Cursor
  /** Whether the cursor file is missing or damaged, so that delivery starts again from the oldest segment. */
  readonly isCursorLost: boolean
  /** When the oldest waiting record was appended. */
  readonly oldestAtMs: number | null
  readonly positionFile: PositionScan | null
  readonly lastPosition: string | null
  readonly rejectedFiles: RejectedFile[]
  readonly damagedNames: string[]
  /** Files that a crash left half made. */
  readonly leftovers: string[]
}

export function emptyScan(dir: string, topic: string): RecoveryScan {
  const lists = { segments: [], rejectedFiles: [], damagedNames: [], leftovers: [] }
  const places = {
    end: placeAt(0),
    cursor: new Cursor(placeAt(0)),
    positionFile: null,
    lastPosition: null,
    oldestAtMs: null,
  }
  return {
    topic,
    folder: join(dir, folderNameOf(topic)),
    tornBytes: 0,
    unprovenBytes: 0,
    isCursorLost: false,
    ...places,
    ...lists,
  }
}

/** A file that vanishes meanwhile is left out, so this is safe beside a process that has the spool open. */
export async function scanSpool(files: Files, dir: string): Promise<RecoveryScan[]> {
  const semaphore = new Semaphore(FOLDERS_AT_ONCE)
  const names = (await files.disk.readdir(dir)).filter((name) => TOPIC_FOLDER.test(name)).sort()
  const scans = await Promise.all(names.map((name) => semaphore.run(() => scanFolder(files, join(dir, name)))))
  return scans.filter((found) => found !== null)
}

async function scanFolder(files: Files, folder: string): Promise<RecoveryScan | null> {
  const names = ((await files.disk.readdir(folder).catch(ifMissing)) ?? []).sort()
  const cursorPath = join(folder, CURSOR_FILE)
  const page = (await files.readIfPresent(cursorPath, (file) => readAt(file, 0, CURSOR_BYTES))) ?? Buffer.alloc(0)
  const listed = (kind: 'log' | 'rejected') => names.flatMap((name) => parseEntryFile(folder, kind, name) ?? [])
  const segments = await withSizes(files, listed('log'))
  const rejectedFiles = (await withSizes(files, listed('rejected'))).map((file) => ({ ...file, count: 0 }))
  const positionFile = names.includes(POSITION_FILE) ? await readPositionFile(files, folder) : null
  const named = decodeHeader(page, cursorPath)?.topic ?? positionFile?.topic ?? undefined
  const topic = await findTopic(files, folder, named, [...segments, ...rejectedFiles])
  if (topic === null) return null

  const saved = Cursor.decode(page, cursorPath)
  const [logEnd, through] = [saved?.logEnd ?? placeAt(0), positionFile?.through ?? placeAt(0)]
  const { end, ...tail } = await findEnd(files, segments.at(-1), through.sequence > logEnd.sequence ? through : logEnd)
  const lastPosition = positionFile && (await findLastPosition(files, segments, positionFile))
  for (const file of rejectedFiles) {
    file.count = (await headerOf(files, file))?.count ?? (await lastPlaceIn(files, file, placeAt(0), 0)).sequence
  }
  const cursor = saved?.cursor ?? new Cursor(placeAt(segments[0]?.number ?? end.sequence))
  const isCursorLost = saved === null && segments.length > 0
  const damagedNames = names.filter((name) => name.endsWith(DAMAGED_SUFFIX))
  const leftovers = names.filter((name) => name.endsWith(TEMPORARY_SUFFIX)).map((name) => join(folder, name))
  const open: Opener = (path, work) => files.readIfPresent(path, work)
  const oldestAtMs = await peekAppendTime(open, { topic, segments, end }, cursor.place)
  const log = { oldestAtMs, segments, ...tail, end, cursor, isCursorLost, positionFile, lastPosition }
  return { topic, folder, ...log, rejectedFiles, damagedNames, leftovers }
}

async function withSizes({ disk }: Files, listed: EntryFile[]): Promise<EntryFile[]> {
  const stats = await Promise.all(listed.map(({ path }) => disk.stat(path).catch(ifMissing)))
  return listed.flatMap((file, index) => (stats[index] === null ? [] : { ...file, bytes: stats[index].size }))
}

/** Every file's header has the name, and the hash in the folder's name tells whether a candidate is right. */
async function findTopic(
  files: Files,
  folder: string,
  named: string | undefined,
  all: EntryFile[],
): Promise<string | null> {
  const name = basename(folder)
  const fits = (topic: string | undefined): topic is string => topic !== undefined && folderNameOf(topic) === name
  for (const topic of [named, TOPIC_FOLDER.exec(name)?.[1]]) if (fits(topic)) return topic
  for (const file of all) {
    const topic = (await headerOf(files, file))?.topic
    if (fits(topic)) return topic
  }
  if (all.length === 0) return null
  const message = `${folder} holds records, but no file in it names its topic. Give it its old name, or move it out of the spool.`
  throw new ProducerError('SPOOL_FAILED', message)
}

/** Unreadable bytes after the last sound entry are a torn write, unless the cursor says that they had been synced. */
async function findEnd(
  files: Files,
  last: EntryFile | undefined,
  synced: Place,
): Promise<Pick<RecoveryScan, 'end' | 'tornBytes' | 'unprovenBytes'>> {
  const asSaved = { end: synced, tornBytes: 0, unprovenBytes: 0 }
  if (last === undefined) return asSaved
  // This throws if the segment has a newer format.
  await headerOf(files, last)
  const start = synced.segmentId === last.id ? synced : { sequence: last.number, segmentId: last.id, position: 0 }
  const end = await lastPlaceIn(files, last, start, last.number)
  if (end.sequence < synced.sequence || end.position > last.bytes) return asSaved
  const tornBytes = last.bytes - end.position
  last.bytes = end.position
  return { end, tornBytes, unprovenBytes: end.position - start.position }
}

/**
 * A power cut can keep a later part of a write and lose an earlier one. A position beyond such a hole would make its
 * source skip the lost records. So the log then ends at the hole, and the source gives the rest again.
 */
async function lastPlaceIn(files: Files, file: EntryFile, start: Place, firstSequence: number): Promise<Place> {
  let end = start
  let beforeHole: Place | null = null
  await files.readIfPresent(file.path, async (handle) => {
    for await (const { run } of scan(handle, file, start.position, start.sequence - firstSequence)) {
      if (run === null) return
      if (firstSequence + run.firstIndex > end.sequence) beforeHole ??= end
      if (beforeHole !== null && lastPositionIn(run) !== null) {
        end = beforeHole
        return
      }
      end = { sequence: firstSequence + run.endIndex, segmentId: file.id, position: run.endPosition }
    }
  })
  return end
}

function headerOf(files: Files, { path }: EntryFile): Promise<Header | null> {
  return files.readIfPresent(path, (handle) => readHeader(handle, path))
}
