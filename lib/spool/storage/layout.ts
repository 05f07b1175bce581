// The names in a spool's folder, and the header that its files begin with. docs/spool.md describes the format.
import { createHash, randomBytes } from 'node:crypto'
import fs from 'node:fs/promises'
import { join } from 'node:path'
import { ProducerError } from '../../index.ts'
import { crc32c } from '../borrowed.ts'
import { ifMissing, newerFormat } from '../faults.ts'

export const FORMAT = 1
export const FORMAT_FILE = 'format'
export const FORMAT_TEXT = `millrace-spool ${FORMAT}\n`
export const CURSOR_FILE = 'cursor'
export const DAMAGED_SUFFIX = '.damaged'
export const TOPIC_FOLDER = /^([a-z0-9_-]{1,32})-[0-9a-f]{24}$/

const MAGIC = Buffer.from('MILLRACE')
const TOPIC_AT = 16
export const MAX_HEADER_BYTES = TOPIC_AT + 249 + 4

/** A file of entries: a segment of a topic's log, or a file of set-aside records. */
export interface EntryFile {
  readonly path: string
  /** A segment's first sequence number, or a set-aside file's place among its kind. */
  readonly number: number
  /** Sixteen random hex digits. */
  readonly id: string
  /** Begins each entry. It comes from the name, so it outlives damage to the file, and no record's data foresees it. */
  readonly marker: number
  /** How much of it is synced. */
  bytes: number
}

export type EntryFileKind = 'log' | 'rejected'

/** Safe where case is ignored, where a dot or a name such as `con` is special, and where paths are short. */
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
  return {
    path: join(folder, name),
    number: Number(number),
    id,
    marker: Number.parseInt(id.slice(0, 8), 16) | 0,
    bytes: 0,
  }
}

export function headerBytesOf(topic: string): number {
  return TOPIC_AT + topic.length + 4
}

/** `count` is the number of entries in a set-aside file, and otherwise 0. */
export function encodeHeader(topic: string, count = 0): Buffer {
  const header = Buffer.alloc(headerBytesOf(topic))
  const checksumAt = header.length - 4
  MAGIC.copy(header)
  header.writeUInt16BE(FORMAT, 8)
  header.writeUInt16BE(topic.length, 10)
  header.writeUInt32BE(count, 12)
  header.write(topic, TOPIC_AT, 'latin1')
  header.writeUInt32BE(crc32c(header, 0, checksumAt), checksumAt)
  return header
}

/** `null` if it is damaged. Throws if it is sound and of a newer format. */
export function decodeHeader(bytes: Buffer, path: string): { topic: string; count: number; bytes: number } | null {
  if (bytes.length < TOPIC_AT || !MAGIC.equals(bytes.subarray(0, MAGIC.length))) return null
  const checksumAt = TOPIC_AT + bytes.readUInt16BE(10)
  if (checksumAt + 4 > bytes.length || bytes.readUInt32BE(checksumAt) !== crc32c(bytes, 0, checksumAt)) return null
  const version = bytes.readUInt16BE(8)
  if (version > FORMAT) throw newerFormat(path, version)
  return { topic: bytes.toString('latin1', TOPIC_AT, checksumAt), count: bytes.readUInt32BE(12), bytes: checksumAt + 4 }
}

/** Whether the folder is a spool. Throws if it is one that this version must not touch. */
export async function checkFormat(dir: string): Promise<boolean> {
  const path = join(dir, FORMAT_FILE)
  const text = await fs.readFile(path, 'utf8').catch(ifMissing)
  if (text === null) return false
  const version = Number(/^\s*millrace-spool (\d+)\s/.exec(`${text}\n`)?.[1])
  if (version > FORMAT) throw newerFormat(path, version)
  if (version === FORMAT) return true
  const message = `${path} does not name a spool format. If the folder is a spool, delete that file; if not, choose another dir.`
  throw new ProducerError('SPOOL_FAILED', message)
}
