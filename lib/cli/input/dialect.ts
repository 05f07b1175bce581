// Works out from the first lines of a table what divides its cells and which row names its columns.
import { type CsvError, type Options, parse } from 'csv-parse/sync'
import { quoted } from '../units.ts'
import { InputError } from './reader.ts'

export const MAX_COLUMNS = 16_384
/** How many lines are looked at. */
export const SAMPLE_LINES = 30
const SEPARATORS = [',', ';', '\t', '|']

export interface TableOptions {
  readonly format: string
  readonly separator: string | undefined
  readonly headerLine: number | undefined
  /** The names, for a file that has no header. */
  readonly columns: readonly string[] | undefined
  /** A double quote is a character like any other. */
  readonly hasNoQuotes: boolean
  readonly keyField: string | undefined
  readonly emptyIsNull: boolean
}

export interface Dialect {
  readonly parsing: Options
  /** The line of the header or, with `columns`, of the first row. */
  readonly firstLine: number
  /** Why the header is more likely a row of data, if it is. */
  readonly doubt: string | null
}

interface Row {
  readonly line: number
  readonly cells: string[]
}

export function isBlank(cells: readonly string[]): boolean {
  // Ctrl-Z is how DOS programs end a file.
  return cells.every((cell) => cell.trim() === '' || cell === '\x1a')
}

/** How many lines a row takes up. csv-parse's own count takes a quoted CRLF for two. */
export function linesIn(cells: readonly string[]): number {
  let count = 1
  for (const cell of cells) for (let at = cell.indexOf('\n'); at !== -1; at = cell.indexOf('\n', at + 1)) count++
  return count
}

/** `sample` starts at line `startLine`. */
export function findDialect(sample: string, startLine: number, options: TableOptions): Dialect {
  // Excel's way for a file to say so itself.
  const [declaration = '', declared] = /^"?sep=(.)"?\r*\n/i.exec(sample) ?? []
  const body = sample.slice(declaration.length)
  const bodyLine = declaration ? startLine + 1 : startLine
  const parsingWith = (delimiter: string): Options => ({
    delimiter,
    quote: options.hasNoQuotes ? false : '"',
    record_delimiter: ['\r\n', '\n', '\r\r\n'],
    relax_column_count: true,
    ignore_last_delimiters: MAX_COLUMNS + 1,
  })
  const rowsWith = (separator: string): Row[] => sampleRows(body, bodyLine, parsingWith(separator))
  const fitsQuotes = (separator: string): boolean => hasSoundQuotes(body, parsingWith(separator))
  const separator =
    options.separator ?? declared ?? chooseSeparator(rowsWith, fitsQuotes, options.format === 'tsv' ? '\t' : ',')
  const parsing = parsingWith(separator)
  if (options.columns !== undefined) return { parsing, firstLine: bodyLine, doubt: null }

  const rows = rowsWith(separator)
  const header = options.headerLine === undefined ? findHeader(rows) : rows.find(({ line }) => line === startLine)
  // A header typed as `a, b, c`, or laid out in columns, shows that such spaces are not part of the values.
  const names = header?.cells ?? []
  const trim = names.length > 1 && names.slice(1).every((name, index) => /^ /.test(name) || / $/.test(names[index]))
  const number = options.headerLine === undefined && names.find((name) => /^\s*[-+]?\d+([.,]\d+)?\s*$/.test(name))
  return {
    parsing: { ...parsing, trim },
    firstLine: header?.line ?? bodyLine,
    doubt: number ? `${quoted(number)} is a number` : null,
  }
}

/** The rows that are neither blank nor comments, read leniently. */
function sampleRows(sample: string, startLine: number, parsing: Options): Row[] {
  const rows: Row[] = []
  let line = startLine
  for (const cells of parse(sample, { ...parsing, relax_quotes: true, skip_records_with_error: true }) as string[][]) {
    if (!isBlank(cells)) rows.push({ line, cells })
    line += linesIn(cells)
  }
  const usualWidth = commonestWidth(rows).width
  const first = rows.findIndex(
    ({ cells }) => !cells[0].startsWith('#') || (usualWidth > 1 && cells.length === usualWidth),
  )
  return rows.slice(Math.max(0, first))
}

function commonestWidth(rows: readonly Row[]): { width: number; count: number } {
  const counts = new Map<number, number>()
  for (const { cells } of rows) counts.set(cells.length, (counts.get(cells.length) ?? 0) + 1)
  const [width = 1, count = 0] = [...counts].sort((a, b) => b[1] - a[1] || b[0] - a[0])[0] ?? []
  return { width, count }
}

/**
 * The one that gives the most rows of one width. A decimal comma loses, as the header has none. Quotes count first: with
 * the wrong separator they are out of place, and the lines inside them pass for rows.
 */
function chooseSeparator(rowsWith: (by: string) => Row[], fitsQuotes: (by: string) => boolean, usual: string): string {
  const dividing = SEPARATORS.map((separator) => ({
    separator,
    ...commonestWidth(rowsWith(separator).filter(({ cells }) => cells.length > 1)),
  })).filter(({ count }) => count > 0)
  const fitting = dividing.filter(({ separator }) => fitsQuotes(separator))
  const ranked = (fitting.length > 0 ? fitting : dividing).sort((a, b) => b.count - a.count || b.width - a.width)
  const [best, second] = ranked
  if (best === undefined) return usual
  if (usual === '\t' && ranked.some(({ separator, count }) => separator === usual && count === best.count)) return usual
  // One column, some of whose values hold another separator.
  if (best.separator !== usual && best.count * 2 <= rowsWith(best.separator).length) return usual
  if (second === undefined || best.count > second.count || best.width > second.width) return best.separator
  const choices = `${quoted(best.separator)} or by ${quoted(second.separator)}`
  throw new InputError(`Its cells could be divided by ${choices}. Say which with --separator.`)
}

function hasSoundQuotes(sample: string, parsing: Options): boolean {
  try {
    parse(sample, parsing)
    return true
  } catch (fault) {
    // A sample may end inside a cell.
    return (fault as CsvError).code === 'CSV_QUOTE_NOT_CLOSED'
  }
}

/** A title or a note fills few of the table's columns. */
function findHeader(rows: readonly Row[]): Row | undefined {
  const filledIn = ({ cells }: Row): number => cells.filter((cell) => cell.trim() !== '').length
  const { width } = commonestWidth(rows)
  const fullest = Math.max(0, ...rows.filter(({ cells }) => cells.length === width).map(filledIn))
  // pandas leaves the first of two columns unnamed, which a title never does.
  return rows.find((row) => filledIn(row) * 2 > fullest || (fullest === 2 && row.cells[0] === ''))
}
