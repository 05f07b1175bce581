// The names in a spool's folder. docs/spool-format.md describes them.
import { createHash, randomBytes } from 'node:crypto'
import { join } from 'node:path'
import { ProducerError } from '../../index.ts'
import { ifMissing, newerFormat } from '../faults.ts'
import type { Disk } from '../host.ts'

export const FORMAT = 2
export const FORMAT_FILE = 'format'
export const FORMAT_TEXT = `millrace-spool ${FORMAT}\n`
export const RESERVE_FILE = 'reserve'
export const INTENT_FILE = 'intent'
export const CURSOR_FILE = 'cursor'
export const POSITION_FILE = 'position'
export const DAMAGED_SUFFIX = '.damaged'
export const TOPIC_FOLDER = /^([a-z0-9_-]{1,32})-[0-9a-f]{24}$/

/** A file of entries: a segment of a topic's log, or a file of set-aside records. */
export interface EntryFile {
  readonly path: string
  /** A segment's first sequence number, or a set-aside file's place among its kind. */
  readonly number: number
  /** Sixteen random hex digits. */
  readonly id: string
  /** Begins each entry. Being part of the file's random name, it survives damage and is unlikely in a record's data. */
  readonly marker: number
  /** How much of it is synced. */
  bytes: number
}

type EntryFileKind = 'log' | 'rejected'

/** The name also suits file systems that ignore case, limit a path's length, or reserve dots and names like `con`. */
export function folderNameOf(topic: string): string {
  const readable = topic.slice(0, 32).toLowerCase().replaceAll('.', '_')
  return `${readable}-${createHash('sha256').update(topic).digest('hex').slice(0, 24)}`
}

export function padded(number: number): string {
  return String(number).padStart(16, '0')
}

export function newEntryFile(folder: string, kind: EntryFileKind, number: number): EntryFile {
  return parseEntryFile(folder, kind, `${padded(number)}-${randomBytes(8).toString('hex')}.${kind}`) as EntryFile
}

/** `null` if the name is not of that kind. */
export function parseEntryFile(folder: string, kind: EntryFileKind, name: string): EntryFile | null {
  const [, number, id, suffix] = /^(\d{16})-([0-9a-f]{16})\.(\w+)$/.exec(name) ?? []
  if (suffix !== kind) return null
  const marker = Number.parseInt(id.slice(0, 8), 16) | 0
  return { path: join(folder, name), number: Number(number), id, marker, bytes: 0 }
}

/** The folder's format, or `null` if it is no spool. Throws if it is one that this version must not touch. */
export async function checkFormat(disk: Disk, dir: string): Promise<number | null> {
  const path = join(dir, FORMAT_FILE)
  const text = await disk.readFile(path, 'utf8').catch(ifMissing)
  if (text === null) return null
  const version = Number(/^\s*millrace-spool (\d+)\s/.exec(`${text}\n`)?.[1])
  if (version > FORMAT) throw newerFormat(path, version)
  if (version >= 1) return version
  const message = `${path} does not name a spool format. If the folder is a spool, delete that file; if not, choose another dir.`
  throw new ProducerError('SPOOL_FAILED', message)
}
