import type { Io, Output } from './io.ts'

const PROGRESS_INTERVAL_MS = 200
const MIN_WRAPPED_COLUMNS = 40
const MAX_WARNINGS = 200
const ERASE_LINE = '\r\x1b[K'

/** Results go to standard output, everything else to standard error, and progress only to a terminal. */
export class Terminal {
  /** The form that results take. */
  readonly style: 'text' | 'json' | 'none'
  /** The first notes, for a result in JSON. `-q` does not keep them out of it. */
  readonly warnings: string[] = []
  readonly #io: Io
  readonly #isQuiet: boolean
  #showsProgress = false

  constructor(io: Io, { json = false, quiet = false }: { json?: boolean; quiet?: boolean } = {}) {
    this.#io = io
    this.style = json ? 'json' : quiet ? 'none' : 'text'
    this.#isQuiet = quiet
  }

  /** Part of the result, for people. */
  print(text: string): void {
    if (this.style === 'text') this.#write('stdout', fitted(printable(text), this.#io.stdout))
  }

  /** The whole result, for scripts: one line. */
  printJson(result: object): void {
    if (this.style === 'json') this.#write('stdout', toJsonLine(result))
  }

  /** Part of the result, in columns. Rows are never wrapped. */
  printTable(rows: readonly (readonly (string | number)[])[]): void {
    if (this.style !== 'text' || rows.length === 0) return
    const cells = rows.map((row) => row.map((cell) => visible(String(cell))))
    const widths = cells[0].map((_, column) => cells.reduce((most, row) => Math.max(most, row[column].length), 0))
    const lines = cells.map((row) => row.map((cell, column) => cell.padEnd(widths[column])).join('  '))
    this.#write('stdout', lines.map((line) => line.trimEnd()).join('\n'))
  }

  /** Something that may be wrong, and does not stop the command. */
  note(text: string): void {
    if (this.warnings.length < MAX_WARNINGS) this.warnings.push(text)
    this.hint(text)
  }

  /** As `note`, for what even `-q` must show. */
  warn(text: string): void {
    this.note(text)
    if (this.#isQuiet) this.error(text)
  }

  /** For a person who is watching. */
  hint(text: string): void {
    if (!this.#isQuiet) this.error(text)
  }

  error(text: string): void {
    this.#write('stderr', fitted(`millrace: ${printable(text)}`, this.#io.stderr))
  }

  /** Keeps the line that `describe` gives on the screen while `work` runs. */
  async withProgress<T>(describe: () => string, work: Promise<T>): Promise<T> {
    const { stderr, env } = this.#io
    if (!stderr.isTTY || this.#isQuiet || env.TERM === 'dumb') return work
    const timer = setInterval(() => {
      // A line that wraps cannot be erased.
      stderr.write(ERASE_LINE + printable(describe()).slice(0, (stderr.columns || 80) - 1))
      this.#showsProgress = true
    }, PROGRESS_INTERVAL_MS)
    try {
      return await work
    } finally {
      clearInterval(timer)
      this.#eraseProgress()
    }
  }

  #write(output: 'stdout' | 'stderr', text: string): void {
    this.#eraseProgress()
    this.#io[output].write(`${text}\n`)
  }

  #eraseProgress(): void {
    if (this.#showsProgress) this.#io.stderr.write(ERASE_LINE)
    this.#showsProgress = false
  }
}

/** Messages quote files and brokers, whose control characters must not reach a terminal. */
export function printable(text: string): string {
  return text.replace(/(?![\n\t])\p{Cc}/gu, '\ufffd')
}

/** What moves the cursor, commands a terminal, or reorders the text around it. */
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu
const SHORT_ESCAPES: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' }

function toEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
}

/** A record's text on one line, with what is unsafe spelt out. */
export function visible(text: string): string {
  return text.replace(UNSAFE, (character) => SHORT_ESCAPES[character] ?? toEscape(character))
}

/** `JSON.stringify` leaves some control characters as they are. */
export function toJsonLine(value: object): string {
  return JSON.stringify(value).replace(UNSAFE, toEscape)
}

/** Breaks text between words. A word that is wider than `width` gets a line to itself. */
export function wrap(text: string, width: number): string[] {
  return (text.match(new RegExp(`\\S.{0,${width - 1}}(?= |$)|\\S+`, 'g')) ?? []).map((line) => line.trimEnd())
}

/** A terminal would break long lines in mid-word. In a pipe they stay whole, for `grep`. */
function fitted(text: string, { isTTY, columns = 0 }: Output): string {
  if (!isTTY || columns < MIN_WRAPPED_COLUMNS) return text
  return text.replace(/^( {0,20})(.*)$/gm, (line, indent: string, rest: string) => {
    if (line.length <= columns) return line
    return indent + wrap(rest, columns - indent.length - 2).join(`\n${indent}  `)
  })
}
