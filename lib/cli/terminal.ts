import type { Io } from './io.ts'

const PROGRESS_INTERVAL_MS = 200
const ERASE_LINE = '\r\x1b[K'

/** Results go to standard output, everything else to standard error, and progress only to a terminal. */
export class Terminal {
  /** The form that results take. */
  readonly style: 'text' | 'json' | 'none'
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
    if (this.style === 'text') this.#write('stdout', printable(text))
  }

  /** The whole result, for scripts: one line. */
  printJson(result: object): void {
    if (this.style === 'json') this.#write('stdout', JSON.stringify(result))
  }

  note(text: string): void {
    if (!this.#isQuiet) this.error(text)
  }

  error(text: string): void {
    this.#write('stderr', `millrace: ${printable(text)}`)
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
