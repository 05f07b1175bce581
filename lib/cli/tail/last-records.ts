// Where a topic's last records begin. Offsets cannot be counted back, as markers, aborted records and compaction leave gaps.
import type { Range, TopicReader } from './topic-reader.ts'

export const MAX_LAST_RECORDS = 100_000
/** How many records' places are held at once. */
const MAX_PLACES = 2 * MAX_LAST_RECORDS
const WIDENING = 4

interface Place {
  readonly partition: number
  readonly offset: number
  timestampMs: number
}

/** Narrows the ranges to the `count` records with the latest timestamps, taking each partition's from its end. */
export async function lastRecords(reader: TopicReader, ranges: readonly Range[], count: number): Promise<Range[]> {
  let latest: Place[] = []
  const together = Math.floor(MAX_PLACES / Math.max(1, count))
  for (let index = 0; index < ranges.length && count > 0; index += together) {
    const found = await lastOfEach(reader, ranges.slice(index, index + together), count)
    latest = [...latest, ...found].sort((a, b) => b.timestampMs - a.timestampMs || b.offset - a.offset).slice(0, count)
  }
  const starts = new Map(latest.map(({ partition, offset }) => [partition, offset]))
  return ranges.map(({ partition, end }) => ({ partition, offset: starts.get(partition) ?? end, end }))
}

/** Reads ever wider stretches back from each end, until it has `count` records or all that there are. */
async function lastOfEach(reader: TopicReader, ranges: readonly Range[], count: number): Promise<Place[]> {
  const searches = ranges.map(({ partition, offset, end }) => ({ partition, start: offset, end, found: [] as Place[] }))
  for (let span = count; ; span *= WIDENING) {
    const open = searches.filter(({ start, end, found }) => end > start && found.length < count)
    if (open.length === 0) break
    const stretches = open.map(({ partition, start, end }) => ({ partition, offset: Math.max(start, end - span), end }))
    for (const [index, search] of open.entries()) search.end = stretches[index].offset
    const seen = new Map(open.map(({ partition }) => [partition, [] as Place[]]))
    for await (const records of reader.read(stretches)) {
      for (const { partition, offset, timestampMs } of records) {
        const places = seen.get(partition) as Place[]
        if (places.push({ partition, offset, timestampMs }) === 2 * count) places.splice(0, count)
      }
    }
    for (const search of open) search.found = [...(seen.get(search.partition) ?? []), ...search.found].slice(-count)
  }
  // No record counts as later than one that follows it, so those chosen from a partition are its last.
  for (const { found } of searches) {
    for (let index = found.length - 2; index >= 0; index--) {
      found[index].timestampMs = Math.min(found[index].timestampMs, found[index + 1].timestampMs)
    }
  }
  return searches.flatMap(({ found }) => found)
}
