import type { StoredRecord } from '../../support/kafka/index.ts'

export interface Verdict {
  /** Records whose append resolved. */
  acknowledged: number
  /** Different records in Kafka. Some were on disk though the kill came before their append resolved. */
  stored: number
  /** Further copies of those. */
  repeats: number
  lost: number
  /** Records whose first copy comes before that of an earlier record with their key. */
  reordered: number
  garbled: number
  /** Copies whose id header differs from their first's, or is another record's. */
  misnamed: number
}

/** Compares what writer.mjs noted with what each topic holds, in the order of its offsets. */
export function judge(ledger: string, topics: ReadonlyMap<string, readonly StoredRecord[]>): Verdict {
  const verdict = { acknowledged: 0, stored: 0, repeats: 0, lost: 0, reordered: 0, garbled: 0, misnamed: 0 }
  const idsByName = new Map<string, string>()
  const ids = new Set<string>()
  for (const [topic, records] of topics) {
    const lastRanks = new Map<string, number>()
    for (const { key, value, headers } of records) {
      const [round, count] = String(value).split(':', 2).map(Number)
      const name = `${topic} ${key} ${round} ${count}`
      const id = String(new Map(headers).get('id'))
      if (String(value) !== `${round}:${count}:`.repeat(1 + (((count + 1) * 7) % 60))) verdict.garbled++
      if (idsByName.has(name)) {
        verdict.repeats++
        if (idsByName.get(name) !== id) verdict.misnamed++
        continue
      }
      if (ids.has(id)) verdict.misnamed++
      idsByName.set(name, id)
      ids.add(id)
      const rank = round * 2 ** 32 + count
      if (rank < (lastRanks.get(String(key)) ?? 0)) verdict.reordered++
      lastRanks.set(String(key), rank)
    }
  }
  verdict.stored = idsByName.size
  const counts = new Map(
    [...ledger.matchAll(/^(\S+ \S+ \d+) (\d+) \.$/gm)].map(([, writer, count]) => [writer, Number(count)]),
  )
  for (const [writer, count] of counts) {
    verdict.acknowledged += count
    for (let each = 0; each < count; each++) if (!idsByName.has(`${writer} ${each}`)) verdict.lost++
  }
  return verdict
}
