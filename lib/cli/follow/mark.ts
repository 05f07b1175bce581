// A place in a followed file, as the spool's position keeps it. This is stored data: docs/spool-format.md describes it.
import { type BigIntStats, readSync } from 'node:fs'
import { crc32c } from '../../../protocol/kernels/index.ts'

/** A file is known by this much of its start, and by as much before the place. */
export const SAMPLE_BYTES = 1024
const PREFIX = 'follow1'

/** The size and checksum of some bytes. */
export interface Sample {
  readonly bytes: number
  readonly checksum: number
}

export interface Mark {
  readonly inode: bigint
  /** Orders the files of a rotation. */
  readonly bornNs: bigint
  readonly head: Sample
  readonly offset: number
  /** The number of the next line. */
  readonly line: number
  /** What ends at `offset`. */
  readonly tail: Sample
}

export const NO_SAMPLE: Sample = { bytes: 0, checksum: 0 }

export function sampleOf(bytes: Buffer, start = 0, end = bytes.length): Sample {
  return end === start ? NO_SAMPLE : { bytes: end - start, checksum: crc32c(bytes, start, end) }
}

/** A file system that keeps no time of birth gives 0, or the time of the last change. */
export function birthOf({ birthtimeNs, ctimeNs, mtimeNs }: BigIntStats): bigint {
  return birthtimeNs === 0n || (birthtimeNs === ctimeNs && mtimeNs < ctimeNs) ? mtimeNs : birthtimeNs
}

export function startOf(stats: BigIntStats): Mark {
  return { inode: stats.ino, bornNs: birthOf(stats), head: NO_SAMPLE, offset: 0, line: 1, tail: NO_SAMPLE }
}

/** Formatting big integers costs more than spooling a line, and these seldom change. */
let lastFile = { inode: -1n, bornNs: -1n, head: NO_SAMPLE, text: '' }

export function formatMark({ inode, bornNs, head, offset, line, tail }: Mark): string {
  if (head !== lastFile.head || inode !== lastFile.inode || bornNs !== lastFile.bornNs) {
    lastFile = { inode, bornNs, head, text: `${PREFIX} ${inode} ${bornNs} ${head.bytes} ${head.checksum}` }
  }
  return `${lastFile.text} ${offset} ${line} ${tail.bytes} ${tail.checksum}`
}

/** `null` for a position that something else gave. */
export function parseMark(text: string | null): Mark | null {
  if (text === null || !new RegExp(`^${PREFIX}( -?\\d{1,20}){8}$`).test(text)) return null
  const [, inode, bornNs, ...rest] = text.split(' ')
  const [headBytes, headChecksum, offset, line, tailBytes, tailChecksum] = rest.map(Number)
  if (Math.max(headBytes, tailBytes) > Math.min(SAMPLE_BYTES, offset) || Math.min(headBytes, tailBytes) < 0) return null
  const head = { bytes: headBytes, checksum: headChecksum }
  return {
    inode: BigInt(inode),
    bornNs: BigInt(bornNs),
    head,
    offset,
    line,
    tail: { bytes: tailBytes, checksum: tailChecksum },
  }
}

export function readSample(fd: number, position: number, bytes: number): Sample {
  const buffer = Buffer.allocUnsafe(bytes)
  return sampleOf(buffer, 0, readSync(fd, buffer, 0, bytes, position))
}

function hasSample(fd: number, position: number, { bytes, checksum }: Sample): boolean {
  const found = readSample(fd, position, bytes)
  return found.bytes === bytes && found.checksum === checksum
}

/** Whether the file has the content that was read up to the mark. An inode alone is soon given to another file. */
export function holds(fd: number, { head, offset, tail }: Mark): boolean {
  return hasSample(fd, 0, head) && hasSample(fd, offset - tail.bytes, tail)
}
