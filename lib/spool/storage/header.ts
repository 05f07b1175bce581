// The header that begins a segment, a set-aside file and a cursor. docs/spool-format.md describes it.
import { crc32c } from '../../../protocol/kernels/index.ts'
import { newerFormat } from '../faults.ts'
import { FORMAT } from './layout.ts'

const MAGIC = Buffer.from('MILLRACE')
const TOPIC_AT = 16
export const MAX_HEADER_BYTES = TOPIC_AT + 249 + 4

/** `count` is the number of entries in a set-aside file, and otherwise 0. */
export type Header = { topic: string; count: number; bytes: number }

export function headerBytesOf(topic: string): number {
  return TOPIC_AT + topic.length + 4
}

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
export function decodeHeader(bytes: Buffer, path: string): Header | null {
  if (bytes.length < TOPIC_AT || !MAGIC.equals(bytes.subarray(0, MAGIC.length))) return null
  const checksumAt = TOPIC_AT + bytes.readUInt16BE(10)
  if (checksumAt + 4 > bytes.length || bytes.readUInt32BE(checksumAt) !== crc32c(bytes, 0, checksumAt)) return null
  const version = bytes.readUInt16BE(8)
  if (version > FORMAT) throw newerFormat(path, version)
  return { topic: bytes.toString('latin1', TOPIC_AT, checksumAt), count: bytes.readUInt32BE(12), bytes: checksumAt + 4 }
}
