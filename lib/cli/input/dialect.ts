// Works out from the first lines of a table what divides its cells and which row names its columns.
import { type CsvError, type Options, parse } from 'csv-parse/sync'
import { plural, quoted } from '../units.ts'
import { commonest, isComment, type Row, Sample } from './header.ts'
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
  /** The file has a header, and `columns` replaces its names. */
  readonly skipsHeader: boolean
  /** A quoted cell may hold lines that look like rows. */
  readonly isMultiline: boolean
  /** A double quote is a character like any other. */
  readonly hasNoQuotes: boolean
  readonly keyField: string | undefined
  readonly emptyIsNull: boolean
}

export interface Dialect {
  readonly parsing: Options
  /** The line of the header or, if there is none, of the first row. */
  readonly firstLine: number
  /** Why that line cannot be trusted to be the header, with the remedy. */
  readonly doubt: string | null
  /** Choices that were made about that line, and that the user should hear of. */
  readonly warnings: readonly string[]
}

const MARKUP = /^\s*<(!doctype|html|head|body|\?xml)[\s>]/i
const JSON_TEXT = /^\s*(\[\s*)?\{\s*"[^"\n]*"\s*:/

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
  if (options.headerLine === undefined) refuseOtherFormats(sample, options)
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
  const usual = options.format === 'tsv' ? '\t' : ','
  const stated = options.separator ?? declared
  const separator = stated ?? chooseSeparator((by) => withoutComments(rowsWith(by)), fitsQuotes, usual)
  const parsing = parsingWith(separator)
  const warnings: string[] = []
  if (stated === undefined && usual === '\t' && separator !== usual) {
    warnings.push(`It has no tabs, so it is divided by ${quoted(separator)}. If wrong, use --separator '\\t'.`)
  }

  const rows = rowsWith(separator)
  const table = new Sample(rows)
  const { columns, headerLine, skipsHeader } = options
  if (columns !== undefined && !skipsHeader) {
    if (rows.length > 0 && table.isPlainlyHeader(rows[0]) && rows[0].cells.join() !== columns.join()) {
      warnings.push('It looks like a header, and is sent like any other row. If wrong, add --skip-header.')
    }
    return { parsing, firstLine: bodyLine, doubt: null, warnings }
  }

  const header = headerLine === undefined ? table.findHeader() : rows.find(({ line }) => line === startLine)
  if (header === undefined) return { parsing, firstLine: bodyLine, doubt: null, warnings }
  // A header typed as `a, b, c`, or laid out in columns, shows that such spaces are not part of the values.
  const names = header.cells
  const trim = names.length > 1 && names.slice(1).every((name, index) => /^ /.test(name) || / $/.test(names[index]))
  const found = { parsing: { ...parsing, trim }, firstLine: header.line, doubt: null, warnings }
  if (headerLine !== undefined) return found

  const confirm = `confirm it with --header-line ${header.line}`
  const above = rows.filter(({ line }) => line < header.line)
  const likeness = table.likenessToData(header)
  if (likeness !== null) {
    const start = above.length > 0 ? ` --from-line ${header.line}` : ''
    const remedy = skipsHeader
      ? 'Leave out --skip-header'
      : `Name the columns with --columns ${lettersFor(names)}${start}`
    return { ...found, doubt: `It looks like data, not a header: ${likeness}. ${remedy}, or ${confirm}.` }
  }
  // As with `name` above `Smith, John`.
  if (trim && above.length === 1 && above[0].cells.length === 1 && !isComment(above[0].cells)) {
    const asOneColumn = `If the table has one column, use --separator ${separator === '\t' ? "'|'" : "'\\t'"}`
    const doubt = `It may be the header, or the line above may be. ${asOneColumn}; otherwise ${confirm}.`
    if (!table.isPlainlyHeader(header)) return { ...found, doubt }
  }
  if (above.length > 0) {
    warnings.push(
      `This is taken as the header, skipping ${plural(above.length, 'line')} of text. If wrong, use --header-line.`,
    )
  } else if (/^(#+|\/\/) /.test(names[0])) {
    warnings.push(
      `It looks like a comment, but data follows, so it is taken as the header. If wrong, use --columns ${lettersFor(names)} --from-line ${header.line + 1}`,
    )
  }
  return found
}

/** A download that failed leaves an error page under the name of the table. */
function refuseOtherFormats(sample: string, { hasNoQuotes }: TableOptions): void {
  if (MARKUP.test(sample)) {
    throw new InputError(
      'It is HTML or XML, not a table: perhaps an error page. To send it as one record, use --whole.',
    )
  }
  if (JSON_TEXT.test(sample) && !hasNoQuotes) throw new InputError('It is JSON, not a table. Use --format json.')
}

/** As `a,b,c`, with a name for each cell of a narrow table. */
function lettersFor(cells: readonly string[]): string {
  return cells.length > 26 ? 'a,b,c,…' : cells.map((_, index) => String.fromCharCode(0x61 + index)).join()
}

/** The rows that are not blank, read leniently. */
function sampleRows(sample: string, startLine: number, parsing: Options): Row[] {
  const rows: Row[] = []
  let line = startLine
  for (const cells of parse(sample, { ...parsing, relax_quotes: true, skip_records_with_error: true }) as string[][]) {
    if (!isBlank(cells)) rows.push({ line, cells })
    line += linesIn(cells)
  }
  return rows
}

/** The rows that may speak for a separator: all but the comments at the top that do not fit the table. */
function withoutComments(rows: readonly Row[]): Row[] {
  const { width } = commonestWidth(rows)
  const first = rows.findIndex(({ cells }) => !isComment(cells) || (width > 1 && cells.length === width))
  return rows.slice(Math.max(0, first))
}

function commonestWidth(rows: readonly Row[]): { width: number; count: number } {
  const { value: width = 1, count } = commonest(rows.map(({ cells }) => cells.length))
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
  if (usual === '\t') {
    // Some programs give CSV this name. Commas with a space after them, or not in every row, are part of the text.
    const isDivided = ({ cells }: Row): boolean => cells.length === best.width && !cells[1].startsWith(' ')
    if (dividing.some(({ separator }) => separator === usual) || !rowsWith(best.separator).every(isDivided))
      return usual
  }
  // One column, some of whose values hold another separator.
  const rows = rowsWith(best.separator)
  const startsUndivided = rows[0].cells.length === 1
  if (best.separator !== usual && best.count * 2 <= rows.length && startsUndivided && fitsQuotes(usual)) return usual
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
