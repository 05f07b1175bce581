// Decides which of a table's first rows names its columns.
import { quoted } from '../units.ts'

export interface Row {
  readonly line: number
  readonly cells: string[]
}

const PLAIN_NUMBER = /^[-+]?\d+([.,]\d+)?$/

/** What data looks like and a column's name does not. The first that matches counts. */
const KINDS: readonly (readonly [RegExp, string])[] = [
  [
    /^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?$|^\d\d?[- ]\p{L}{3,9}\.?[- ]\d{2,4}\b|^\p{L}{3,9}\.? \d\d?, \d{4}\b/u,
    'a date',
  ],
  [/^\d\d?:\d\d/, 'a time'],
  [/^[^\s@]+@[^\s@.]+\.\S+$|^[a-z]+:\/\/|^\d+(\.\d+){3}\b/i, 'an address'],
  [/^[-+(]?\p{Sc}? ?[-+]?\.?\d[\d.,' \u00a0]*(e[-+]?\d+)? ?[%\p{Sc})]?$/iu, 'a number'],
  [/^(?=.*\d)[\da-f]{8}[\da-f-]{4,}$/i, 'an id'],
  [/^(true|false)$/i, 'true or false'],
]
const MAX_TYPED_CHARS = 200

interface Kind {
  readonly name: string
  /** Two cells are alike if this is. An id such as `u-17` is like `u-18`, and unlike `q1`. */
  readonly shape: string
}

function kindOf(cell: string): Kind | null {
  const text = cell.trim()
  if (text.length > MAX_TYPED_CHARS) return null
  const name = KINDS.find(([pattern]) => pattern.test(text))?.[1]
  if (name !== undefined) return { name, shape: name }
  return /\d/.test(text) && !/\s/.test(text) ? { name: 'an id', shape: text.replace(/\d+/g, '0') } : null
}

export function commonest<T>(values: readonly T[]): { value: T | undefined; count: number } {
  const counts = new Map<T, number>()
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1)
  const [value, count = 0] = [...counts].sort((a, b) => b[1] - a[1] || Number(b[0]) - Number(a[0]))[0] ?? []
  return { value, count }
}

const isFilled = (cell: string): boolean => cell.trim() !== ''
const filledIn = ({ cells }: Row): number => cells.filter(isFilled).length
/** A separator at the end of each line adds no column. */
const extentOf = ({ cells }: Row): number => cells.findLastIndex(isFilled) + 1

/** The rows of a sample that are not blank. */
export class Sample {
  readonly #rows: readonly Row[]

  constructor(rows: readonly Row[]) {
    this.#rows = rows
  }

  /** The first row, unless it is a comment, or has empty cells above a full row as a title does. */
  findHeader(): Row | undefined {
    const rows = this.#rows.slice(this.#countComments())
    const width = commonest(rows.map(({ cells }) => cells.length)).value
    const fullest = Math.max(0, ...rows.filter(({ cells }) => cells.length === width).map(filledIn))
    // pandas leaves the first column unnamed, which a title never does.
    const hasIndex = (row: Row): boolean => row.cells[0] === '' && filledIn(row) === fullest - 1
    const first = rows.find((row) => filledIn(row) * 2 > fullest || (fullest === 2 && row.cells[0] === ''))
    if (first === undefined || hasIndex(first)) return first
    let mostFilled = filledIn(first)
    for (const row of this.#below(first)) {
      if (filledIn(row) <= mostFilled) continue
      if (this.#isHeaderUnder(first, row)) return row
      mostFilled = filledIn(row)
    }
    return first
  }

  /** Why a row is more likely data than a header, if it is. */
  likenessToData(row: Row): string | null {
    const below = this.#below(row)
    for (const [index, cell] of row.cells.entries()) {
      if (PLAIN_NUMBER.test(cell.trim())) return `${quoted(cell)} is a number`
      const kind = kindOf(cell)
      if (kind === null) continue
      if (below.length === 0 && kind.name !== 'an id') return `${quoted(cell)} is ${kind.name}`
      if (kind.shape === shapeOfColumn(below, index)) return `${quoted(cell)} is ${kind.name}, like the cells below it`
    }
    return null
  }

  /** Whether the rows below show that this one is a header: it has words where they have dates, numbers or the like. */
  isPlainlyHeader(row: Row): boolean {
    const below = this.#below(row)
    const namesData = (cell: string, index: number): boolean => isFilled(cell) && shapeOfColumn(below, index) !== null
    return this.likenessToData(row) === null && row.cells.some(namesData)
  }

  #isHeaderUnder(title: Row, row: Row): boolean {
    const usualExtent = commonest([row, ...this.#below(row)].map(extentOf)).value
    if (filledIn(row) !== usualExtent || this.likenessToData(row) !== null) return false
    if (this.isPlainlyHeader(row)) return true
    // In a table of words alone, only a title that is padded to the table's width can be told from a header.
    const isPadded = title.cells.length >= usualExtent && extentOf(title) === filledIn(title)
    return isPadded && row === this.#below(title)[0]
  }

  /** The last comment may be the header itself, as in `#chrom,start`. */
  #countComments(): number {
    const rows = this.#rows
    const count = rows.findIndex(({ cells }) => !isComment(cells))
    if (count === 0) return 0
    const width = commonest(rows.map(({ cells }) => cells.length)).value ?? 1
    const fits = ({ cells }: Row): boolean => width > 1 && cells.length === width
    const isProse = ({ cells }: Row): boolean => /^(#+|\/\/) /.test(cells[0])
    // In a table whose rows all begin so, as with the ids `#1` and `#2`, it marks no comment.
    if (count === -1) return Math.max(0, rows.findIndex(fits))
    const [last, next] = [rows[count - 1], rows[count]]
    if (!fits(last) || this.isPlainlyHeader(next)) return count
    if (!isProse(last)) return rows.findIndex((row) => fits(row) && !isProse(row))
    return this.likenessToData(next) === null ? count : count - 1
  }

  #below(row: Row): Row[] {
    return this.#rows.filter(({ line, cells }) => line > row.line && cells.join() !== row.cells.join())
  }
}

export function isComment(cells: readonly string[]): boolean {
  return /^(#|\/\/ )/.test(cells[0])
}

/** The shape that most of a column's cells have, if any. */
function shapeOfColumn(rows: readonly Row[], index: number): string | null {
  const cells = rows.map((row) => row.cells[index] ?? '').filter(isFilled)
  const { value = null, count } = commonest(cells.map((cell) => kindOf(cell)?.shape ?? null))
  return count * 2 > cells.length ? value : null
}
