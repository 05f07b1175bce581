// Reads a topic's records from its segments. It changes nothing, so it serves an open spool and a look from outside.
import type { FileHandle } from 'node:fs/promises'
import { type Place, placeAt } from './cursor.ts'
import type { Loss } from './damage.ts'
import { appendTimeOf, claimedBytes, MIN_ENTRY_BYTES } from './entry.ts'
import { readAt } from './files.ts'
import { headerBytesOf } from './header.ts'
import type { EntryFile } from './layout.ts'
import { findRun, type Run } from './scan.ts'

/** Records that were read together from one segment, and the place after them. */
export interface Chunk {
  readonly segment: EntryFile
  readonly run: Run
  readonly firstSequence: number
  readonly next: Place
}

/** What comes next in a log: some records, or a stretch that is lost. */
export type Piece = Chunk | { readonly loss: Loss; readonly next: Place }

export interface Segments {
  readonly topic: string
  readonly segments: readonly EntryFile[]
  readonly end: Place
}

/** Runs `work` on a file, or gives `null` if the file is missing. */
export type Opener = <Result>(path: string, work: (file: FileHandle) => Promise<Result>) => Promise<Result | null>

/** The sequence number after a segment's last record. */
export function endOf({ segments, end }: Segments, index: number): number {
  return segments[index + 1]?.number ?? end.sequence
}

/** The place before one of a chunk's records, or after its last. */
export function placeIn({ segment, run, firstSequence }: Chunk, sequence: number): Place {
  return { sequence, segmentId: segment.id, position: run.position + run.offsets[sequence - firstSequence] }
}

export function idOf({ segment }: Chunk, sequence: number): string {
  return `${segment.id}-${sequence - segment.number}`
}

function locate(log: Segments, place: Place): { segment: EntryFile | null; position: number; endSequence: number } {
  const after = log.segments.findIndex(({ number }) => number > place.sequence)
  const index = (after === -1 ? log.segments.length : after) - 1
  // The segment is copied so that its size still matches `endSequence` if records are appended during the read.
  const segment = index < 0 ? null : { ...log.segments[index] }
  return { segment, position: place.segmentId === segment?.id ? place.position : 0, endSequence: endOf(log, index) }
}

/** Reads the next records from `place`, which must be before the end, or finds that they are lost. */
export async function readPiece(
  open: Opener,
  log: Segments,
  place: Place,
  wantedBytes: number,
  maxCount: number,
): Promise<Piece> {
  const { sequence } = place
  const { segment, position, endSequence } = locate(log, place)
  const count = Math.min(maxCount, endSequence - sequence)
  const found =
    segment &&
    (await open(segment.path, (file) =>
      findRun(file, segment, position, sequence - segment.number, wantedBytes, count),
    ))
  if (segment === null || found === null) {
    const loss = { sequence, records: endSequence - sequence, file: null, from: 0, to: 0 }
    return { loss, next: placeAt(endSequence) }
  }
  const { run, skipped } = found
  const segmentId = segment.id
  const resumesAt = run === null ? endSequence : Math.min(segment.number + run.firstIndex, endSequence)
  if (run !== null && resumesAt === sequence && skipped.from === skipped.to) {
    const next = { sequence: segment.number + run.endIndex, segmentId, position: run.endPosition }
    return { segment, run, firstSequence: sequence, next }
  }
  const loss = { sequence, records: resumesAt - sequence, file: segment, ...skipped }
  return { loss, next: { sequence: resumesAt, segmentId, position: skipped.to } }
}

/** When the record at `place` was appended, if that can be read. The checksum is not checked, as the record may be large. */
export async function peekAppendTime(open: Opener, log: Segments, place: Place): Promise<number | null> {
  const { segment, position } = locate(log, place)
  if (segment === null || place.sequence >= log.end.sequence) return null
  const bytes = await open(segment.path, (file) => readAt(file, position || headerBytesOf(log.topic), MIN_ENTRY_BYTES))
  return bytes === null || claimedBytes(bytes, 0, segment.marker) === 0 ? null : appendTimeOf(bytes, 0)
}
