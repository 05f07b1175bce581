// Finds the set-aside files that may hold some ids, without reading the files or keeping every id in memory.

/** By segment, the indexes in some ids, in ascending order. */
export type IdIndexes = ReadonlyMap<string, readonly number[]>
/** By segment, the lowest and the highest index in a file's ids. */
export type IdRanges = readonly (readonly [segment: string, first: number, last: number])[]

export function toIndexes(ids: Iterable<string>): IdIndexes {
  const bySegment = new Map<string, number[]>()
  for (const id of ids) {
    const [, segment, index] = /^(\w+)-(\d+)$/.exec(id) ?? []
    if (segment === undefined) continue
    if (!bySegment.has(segment)) bySegment.set(segment, [])
    bySegment.get(segment)?.push(Number(index))
  }
  for (const indexes of bySegment.values()) indexes.sort((one, other) => one - other)
  return bySegment
}

export function toRanges(ids: Iterable<string>): IdRanges {
  return Array.from(toIndexes(ids), ([segment, indexes]) => [segment, indexes[0], indexes[indexes.length - 1]])
}

export function overlaps(ranges: IdRanges, wanted: IdIndexes): boolean {
  return ranges.some(([segment, first, last]) => {
    const indexes = wanted.get(segment)
    if (indexes === undefined) return false
    let low = 0
    for (let high = indexes.length; low < high; ) {
      const middle = (low + high) >> 1
      if (indexes[middle] < first) low = middle + 1
      else high = middle
    }
    return low < indexes.length && indexes[low] <= last
  })
}
