/** The candidate that `name` is most likely a slip for, if any is close. Case and `.`, `_` and `-` are ignored. */
export function nearestName(name: string, candidates: Iterable<string>): string | undefined {
  const given = normalise(name.slice(0, 100))
  let nearest: string | undefined
  let least = Number.POSITIVE_INFINITY
  for (const candidate of candidates) {
    const known = normalise(candidate)
    const edits = editDistance(given, known)
    const isTypo = edits <= Math.max(1, Math.floor(Math.min(given.length, known.length) / 3))
    // A missing or extra word, as in `linger` for `lingerMs`, takes many edits and is still a near miss.
    const isPart = Math.min(given.length, known.length) >= 3 && (known.includes(given) || given.includes(known))
    if ((isTypo || isPart) && edits < least) {
      nearest = candidate
      least = edits
    }
  }
  return nearest
}

function normalise(name: string): string {
  return name.toLowerCase().replace(/[._-]/g, '')
}

/** Insertions, deletions, replacements and swaps of neighbours each count one. */
function editDistance(a: string, b: string): number {
  const rows = [Array.from({ length: b.length + 1 }, (_, j) => j)]
  for (let i = 1; i <= a.length; i++) {
    const row = [i]
    for (let j = 1; j <= b.length; j++) {
      row[j] = Math.min(rows[i - 1][j] + 1, row[j - 1] + 1, rows[i - 1][j - 1] + (a[i - 1] === b[j - 1] ? 0 : 1))
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1]
      if (swapped) row[j] = Math.min(row[j], rows[i - 2][j - 2] + 1)
    }
    rows.push(row)
  }
  return rows[a.length][b.length]
}
