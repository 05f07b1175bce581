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
      if (seen.has(name)) throw new InputError(`Two columns are named ${quoted(name)}. Rename one, or use --columns.`)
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

  /** Whether this row is the header again, as in files that were joined. */
  isRepeatedBy(cells: readonly string[]): boolean {
    return this.#neededCells > 1 && this.#names.every((name, index) => cells[index]?.trim() === name)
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
          'or check --separator and --header-line.',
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

/** Letter case counts only where it tells two columns apart. */
function indexOfName(names: readonly string[], wanted: string): number {
  const alike = names.filter((name) => name.toLowerCase() === wanted.toLowerCase())
  return names.indexOf(alike.length === 1 ? alike[0] : wanted)
}
