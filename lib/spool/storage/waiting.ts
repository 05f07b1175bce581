import { diskFault } from '../faults.ts'
import type { WaitingRecord } from '../types.ts'
import type { Cursor } from './cursor.ts'
import { appendTimeOf, positionOf, readEntry } from './entry.ts'
import type { Files } from './files.ts'
import { idOf, type Opener, readPiece, type Segments } from './read.ts'

const READ_BYTES = 256 * 1024

/** Yields each log's waiting records, up to its end when its turn comes. What is damaged or gone meanwhile is left out. */
export async function* listWaitingIn(
  files: Files,
  logs: readonly (Segments & { readonly cursor: Cursor; readonly folder: string })[],
): AsyncGenerator<WaitingRecord> {
  const open: Opener = (path, work) => files.readIfPresent(path, work)
  for (const log of logs) {
    const { topic, cursor, end } = log
    for (let { place } = cursor; place.sequence < end.sequence; ) {
      const piece = await readPiece(open, log, place, READ_BYTES, end.sequence - place.sequence).catch((cause) => {
        throw diskFault(`read ${log.folder}`, cause)
      })
      for (let { sequence } = place; sequence < piece.next.sequence && 'run' in piece; sequence++) {
        if (sequence < cursor.place.sequence || cursor.isSettled(sequence)) continue
        const { bytes, offsets } = piece.run
        const at = offsets[sequence - piece.firstSequence]
        const origin = { appendedAt: appendTimeOf(bytes, at), position: positionOf(bytes, at) }
        yield { id: idOf(piece, sequence), topic, ...readEntry(bytes, at), ...origin }
      }
      place = cursor.place.sequence > piece.next.sequence ? cursor.place : piece.next
    }
  }
}
