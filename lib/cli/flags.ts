import { parseArgs } from 'node:util'
import { nearestName } from '../config/nearest-name.ts'
import { usageError } from './exit.ts'
import { answerToWord } from './other-tools.ts'
import { formatCount, quoted } from './units.ts'

export interface Flag {
  readonly short?: string
  /** What the help calls its value. Absent for a switch. */
  readonly value?: string
  readonly repeats?: boolean
  /** Other tools' long names for it, which the help leaves out. */
  readonly aliases?: readonly string[]
  readonly help: string
}

export type FlagTable<Name extends string = string> = Readonly<Record<Name, Flag>>

const ESCAPES: Record<string, string> = { n: '\n', r: '\r', t: '\t', 0: '\0', '\\': '\\' }

/** A command line, checked against a command's flags. Each getter throws a usage error for a value that will not do. */
export class Flags<Name extends string = string> {
  readonly operands: string[] = []
  readonly #given = new Map<string, string[]>()

  constructor(args: readonly string[], table: FlagTable<Name>, command?: string) {
    const known = new Map<string, Flag>(Object.entries(table))
    const names = new Map([...known].flatMap(([name, { aliases = [] }]) => aliases.map((alias) => [alias, name])))
    const options = Object.fromEntries(
      [...known].flatMap(([name, { short, value, aliases = [] }]) => {
        const type = value ? ('string' as const) : ('boolean' as const)
        return [[name, { type, ...(short && { short }) }], ...aliases.map((alias) => [alias, { type }])]
      }),
    )
    // Not strict, as its messages would suggest nothing and `-p -1` would be refused.
    for (const token of parseArgs({ args: [...args], options, strict: false, tokens: true }).tokens) {
      if (token.kind === 'positional') this.operands.push(token.value)
      if (token.kind !== 'option') continue
      const { rawName, value, inlineValue } = token
      const name = names.get(token.name) ?? token.name
      const flag = known.get(name)
      if (flag === undefined) {
        const nearest = name.length > 1 && nearestName(name, known.keys())
        const answer = answerToWord(rawName, command) ?? (nearest ? `Did you mean --${nearest}?` : '')
        throw usageError(`There is no flag ${rawName.slice(0, 60)}. ${answer}`.trimEnd())
      }
      if (flag.value && (value === undefined || (!inlineValue && /^--?[a-z]/i.test(value)))) {
        throw usageError(`${rawName} needs a value: ${rawName} ${flag.value}.`)
      }
      if (!flag.value && value !== undefined) throw usageError(`${rawName} takes no value.`)
      if (flag.value && !flag.repeats && this.#given.has(name)) throw usageError(`${rawName} is given twice.`)
      this.#given.set(name, [...(this.#given.get(name) ?? []), value ?? ''])
    }
  }

  has(name: Name): boolean {
    return this.#given.has(name)
  }

  all(name: Name): readonly string[] {
    return this.#given.get(name) ?? []
  }

  text(name: Name): string | undefined {
    return this.all(name)[0]
  }

  /** Bytes that are hard to type: `\t`, `\n`, `\r`, `\0` and `\xNN` are understood. */
  delimiter(name: Name): Buffer | undefined {
    const text = this.text(name)
    if (text === undefined) return undefined
    if (text === '') throw usageError(`--${name} is empty. Give one or more characters, such as : or '\\t'.`)
    const bytes = Buffer.from(text)
      .toString('latin1')
      .replace(/\\(?:x([\da-fA-F]{2})|([nrt0\\]))/g, (_, hex, letter) =>
        hex ? String.fromCharCode(Number.parseInt(hex, 16)) : ESCAPES[letter],
      )
    return Buffer.from(bytes, 'latin1')
  }

  integer<Fallback>(name: Name, fallback: Fallback, min: number, max = Number.MAX_SAFE_INTEGER): number | Fallback {
    const text = this.text(name)
    if (text === undefined) return fallback
    const number = /^-?(\d+|\d{1,3}([,_]\d{3})+)$/.test(text) ? Number(text.replace(/[,_]/g, '')) : Number.NaN
    if (number >= min && number <= max) return number
    const range = max === Number.MAX_SAFE_INTEGER ? `from ${min}` : `from ${min} to ${formatCount(max)}`
    throw usageError(`--${name} must be a whole number ${range}, not ${quoted(text)}.`)
  }

  oneOf<Choice extends string>(name: Name, choices: readonly Choice[]): Choice | undefined {
    const text = this.text(name)
    if (text === undefined) return undefined
    const choice = choices.find((each) => each === text.toLowerCase())
    if (choice !== undefined) return choice
    throw usageError(`--${name} must be one of ${choices.join(', ')}, not ${quoted(text)}.`)
  }

  /** Refuses more than one of these. */
  exclusive(...names: Name[]): void {
    const [first, second] = names.filter((name) => this.has(name))
    if (second !== undefined) throw usageError(`--${first} and --${second} cannot be used together.`)
  }
}
