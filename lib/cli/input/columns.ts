import { nearestName } from '../../config/nearest-name.ts'
import { plural, quoted } from '../units.ts'
import { isBlank, MAX_COLUMNS } from './dialect.ts'
import { InputError } from './reader.ts'

const TOTAL = /^\s*(grand |sub-?)?totals?:?\s*$/i
const UNIT = /^\s*(|[-–%]+|\(.*\)|\[\D*\])\s*$/

/** A table's header, which turns its rows into JSON objects. */
export class Columns {
  /** -1 without a key. */
  readonly keyIndex: number
  readonly #names: readonly string[]
  /** The JSON that comes before each cell. */
  readonly #labels: readonly string[]
  /** Up to the last column that has a name. */
  readonly #neededCells: number

  constructor(header: readonly string[], keyField: string | undefined) {
    if (header.length > MAX_COLUMNS) throw new InputError(`It has over ${MAX_COLUMNS} columns. Check --format.`)
    this.#names = header.map((name) => name.trim())
    const names = this.#names.map((name, index) => name || `column ${index + 1}`)
    const seen = new Set<string>()
    for (const name of names) {
      if (seen.has(name)) throw new InputError(`Two columns are named ${quoted(name)}. ${adviceForRepeats(names)}`)
      seen.add(name)
    }
    this.#labels = names.map((name) => `${JSON.stringify(name)}:`)
    this.#neededCells = this.#names.findLastIndex((name) => name !== '') + 1
    this.keyIndex = keyField === undefined ? -1 : indexOfName(names, keyField)
    if (keyField !== undefined && this.keyIndex === -1) {
      const nearest = nearestName(
        keyField,
        names.filter(({ length }) => length <= 100),
      )
      const listed = `The columns are ${names.slice(0, 20).map(quoted).join(', ')}${names.length > 20 ? ', …' : '.'}`
      throw new InputError(
        `There is no column ${quoted(keyField)} for --key-field. ${nearest ? `Did you mean ${quoted(nearest)}?` : listed}`,
      )
    }
  }

  /**
   * Whether the lines of one row would each be a row if its quotes were ordinary characters. A separator with a space
   * after it, as in an address, is taken for prose.
   */
  seemsSwallowed(cells: readonly string[], separator: string): boolean {
    const isProse = (cell: string): boolean =>
      separator !== '\t' && cell.includes('\n') && cell.includes(`${separator} `)
    if (this.#neededCells < 2 || cells.some(isProse)) return false
    const lines = cells
      .join(separator)
      .split('\n')
      .filter((line) => line.trim() !== '')
    return lines.length > 1 && lines.every((line) => line.split(separator).length === this.#names.length)
  }

  /** The first cell that has a value and no name, or -1. The first column is often left unnamed on purpose. */
  indexOfUnnamed(cells: readonly string[]): number {
    return this.#names.findIndex((name, index) => index > 0 && name === '' && Boolean(cells[index]))
  }

  /** What a row is, if it looks like something other than data. */
  doubtAbout(cells: readonly string[], isFirst: boolean): string | null {
    if (this.#neededCells > 1 && TOTAL.test(cells[0])) return 'It looks like a row of totals'
    if (isFirst && this.#neededCells > 1 && cells.every((cell) => UNIT.test(cell)))
      return 'It looks like a row of units'
    return null
  }

  /** Every value stays text. A column with no name is left out where it is empty. */
  toJson(cells: readonly string[]): string {
    const width = this.#names.length
    if (cells.length < this.#neededCells || (cells.length > width && !isBlank(cells.slice(width)))) {
      const remedy =
        cells.length > width
          ? 'Put a value that holds the separator in double quotes'
          : 'Complete the row, or remove it if it is a note'
      throw new InputError(
        `It has ${plural(cells.length, 'cell')}, and the header has ${this.#neededCells}. ${remedy}; ` +
          'check --separator and --header-line; or go on without such rows, with --on-bad-line skip.',
      )
    }
    let json = ''
    for (let index = 0; index < width; index++) {
      if (this.#names[index] === '' && !cells[index]) continue
      json += (json === '' ? '{' : ',') + this.#labels[index] + JSON.stringify(cells[index])
    }
    return `${json}}`
  }
}

/** Whether a row is the header again, as in files that were joined. */
export function repeats(header: readonly string[], cells: readonly string[]): boolean {
  return header.every((name, index) => cells[index]?.trim() === name) && header.findLastIndex(Boolean) > 0
}

function adviceForRepeats(names: readonly string[]): string {
  const counts = new Map<string, number>()
  const distinct = names.map((name) => {
    const count = (counts.get(name) ?? 0) + 1
    counts.set(name, count)
    return count === 1 ? name : `${name}_${count}`
  })
  const isTypable = distinct.length <= 30 && distinct.every((name) => /^[\w.-]{1,40}$/.test(name))
  return `Rename one, or name them all with --skip-header --columns ${isTypable ? distinct.join() : 'A,B,…'}`
}

/** Letter case counts only where it tells two columns apart. */
function indexOfName(names: readonly string[], wanted: string): number {
  const alike = names.filter((name) => name.toLowerCase() === wanted.toLowerCase())
  return names.indexOf(alike.length === 1 ? alike[0] : wanted)
}
