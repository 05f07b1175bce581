import type { FileHandle } from 'node:fs/promises'
import { claimedBytes, entryIndex, isSound } from './entry.ts'
import { readAt } from './files.ts'
import { decodeHeader, type Header, MAX_HEADER_BYTES } from './header.ts'
import type { EntryFile } from './layout.ts'

const READ_BYTES = 2 ** 20

/** Sound entries that follow each other without a gap, in bytes or in numbers. */
export interface Run {
  readonly bytes: Buffer
  /** Where the run begins and ends in the file. */
  readonly position: number
  readonly endPosition: number
  readonly firstIndex: number
  readonly endIndex: number
  /** Where each entry begins in `bytes`, and then where the last one ends. */
  readonly offsets: readonly number[]
}

/** What was found on the way from one place in a file to the next sound entry. */
export interface Found {
  /** The stretch that could not be read. Usually it is empty. */
  readonly skipped: { readonly from: number; readonly to: number }
  /** `null` if no sound entry is left. */
  readonly run: Run | null
}

export async function readHeader(handle: FileHandle, path: string): Promise<Header | null> {
  return decodeHeader(await readAt(handle, 0, MAX_HEADER_BYTES), path)
}

/**
 * Reads the next entries from `position`, where 0 stands for the header. It reads about `wantedBytes`, or one entry if
 * that is larger. An entry numbered below `minIndex` can only be a copy inside another's data, and is passed over.
 */
export async function findRun(
  handle: FileHandle,
  file: EntryFile,
  position: number,
  minIndex: number,
  wantedBytes = READ_BYTES,
  maxCount = Number.POSITIVE_INFINITY,
): Promise<Found> {
  const size = file.bytes
  const from = position || ((await readHeader(handle, file.path))?.bytes ?? 0)
  const marker = Buffer.from(file.id.slice(0, 8), 'hex')
  for (let at = from; at < size; ) {
    const length = Math.min(wantedBytes, size - at)
    let bytes = await readAt(handle, at, length)
    const claimed = claimedBytes(bytes, 0, file.marker)
    if (claimed > bytes.length && at + claimed <= size) bytes = await readAt(handle, at, claimed)
    const offsets = soundOffsets(bytes, file.marker, maxCount)
    if (offsets.length > 1 && entryIndex(bytes, 0) >= minIndex) {
      const [firstIndex, count] = [entryIndex(bytes, 0), offsets.length - 1]
      const ends = { endIndex: firstIndex + count, endPosition: at + offsets[count] }
      return { skipped: { from, to: at }, run: { bytes, position: at, firstIndex, offsets, ...ends } }
    }
    const next = bytes.indexOf(marker, 1)
    if (next === -1 && (bytes.length < length || at + bytes.length >= size)) break
    // A marker may straddle two reads.
    at += next === -1 ? bytes.length - (marker.length - 1) : next
  }
  return { skipped: { from, to: Math.max(from, size) }, run: null }
}

/** Yields everything in a file from `position` on. The last item has no run. */
export async function* scan(handle: FileHandle, file: EntryFile, position = 0, index = 0): AsyncGenerator<Found> {
  for (let found = await findRun(handle, file, position, index); ; ) {
    yield found
    if (found.run === null) return
    found = await findRun(handle, file, found.run.endPosition, found.run.endIndex)
  }
}

function soundOffsets(bytes: Buffer, marker: number, maxCount: number): number[] {
  const offsets = [0]
  for (let at = 0; offsets.length <= maxCount; offsets.push(at)) {
    const size = claimedBytes(bytes, at, marker)
    if (size === 0 || !isSound(bytes, at, at + size)) break
    if (entryIndex(bytes, at) !== entryIndex(bytes, 0) + offsets.length - 1) break
    at += size
  }
  return offsets
}
