import { CARRIAGE_RETURN, LINE_FEED } from './reader.ts'
import { type Chunks, peek } from './source.ts'

/**
 * For files whose lines end in a carriage return alone, as Excel for Mac writes them. With `mayHoldReturns`, such a
 * return may also be part of a line, as in a log with a progress bar.
 */
export async function* withLineFeeds(source: Chunks, mayHoldReturns: boolean): Chunks {
  const [head, chunks] = await peek(source, (bytes) => /\n|\r[^\r]/.test(bytes.toString('latin1')))
  const endsInReturns = /^[^\r\n]*\r+[^\r\n]/.test(head.toString('latin1'))
  if (!endsInReturns || (mayHoldReturns && head.includes(LINE_FEED))) return yield* chunks
  for await (const chunk of chunks) {
    for (let at = chunk.indexOf(CARRIAGE_RETURN); at !== -1; at = chunk.indexOf(CARRIAGE_RETURN, at)) {
      chunk[at] = LINE_FEED
    }
    yield chunk
  }
}
