import { messageOf } from '../../api/errors.ts'
import { CommandError, EXIT } from '../exit.ts'
import { unlessAborted } from '../io.ts'
import { inOwnTerms } from '../own-terms.ts'
import type { Terminal } from '../terminal.ts'
import { formatMs } from '../units.ts'

export type StepName = 'DNS' | 'TCP' | 'TLS' | 'versions' | 'login' | 'cluster' | 'round trip' | 'leaders' | 'replicas'

export interface Step {
  /** A seed, a broker or a topic. */
  readonly subject: string
  readonly step: StepName
  readonly status: 'ok' | 'warn' | 'fail'
  readonly detail: string
}

/** The first thing wrong, which ends the examination. */
export class Finding extends Error {
  readonly step: StepName
  readonly remedy: string

  constructor(step: StepName, detail: string, remedy: string) {
    super(detail)
    this.step = step
    this.remedy = remedy
  }
}

/** Prints and keeps each step's result as it comes. */
export class Checklist {
  readonly steps: Step[] = []
  readonly #terminal: Terminal
  readonly #timeoutMs: number
  readonly #interrupted: AbortSignal
  #subject = ''

  constructor(terminal: Terminal, timeoutMs: number, interrupted: AbortSignal) {
    this.#terminal = terminal
    this.#timeoutMs = timeoutMs
    this.#interrupted = interrupted
  }

  begin(subject: string): void {
    this.#subject = subject
    this.#terminal.print(subject)
  }

  add(step: StepName, status: Step['status'], detail: string): void {
    this.steps.push({ subject: this.#subject, step, status, detail })
    this.#terminal.print(`  ${(status === 'fail' ? 'FAIL' : status).padEnd(6)}${step.padEnd(12)}${detail}`)
  }

  /** Waits for `work` within the time limit. Its failure becomes a `Finding`, with the remedy that `advise` gives. */
  async attempt<T>(step: StepName, work: Promise<T>, advise: (error: Error) => string | Promise<string>): Promise<T> {
    try {
      return await this.limit(work)
    } catch (error) {
      if (error instanceof CommandError) throw error
      const { errors = [error] } = error as Partial<AggregateError>
      const remedy = await advise(errors[0])
      throw new Finding(step, inOwnTerms(errors.map(reasonOf).join('; ')), inOwnTerms(remedy))
    }
  }

  /** Rejects when the time limit passes, or on Ctrl-C. */
  async limit<T>(work: Promise<T>): Promise<T> {
    let timer: NodeJS.Timeout | undefined
    const late = new Promise<never>((_, reject) => {
      const timeout = Object.assign(new Error(`no answer within ${formatMs(this.#timeoutMs)}`), { code: 'ETIMEDOUT' })
      timer = setTimeout(reject, this.#timeoutMs, timeout)
    })
    try {
      const result = await unlessAborted(this.#interrupted, Promise.race([work, late]))
      if (this.#interrupted.aborted) throw new CommandError(EXIT.interrupted, 'Interrupted.')
      return result as T
    } finally {
      clearTimeout(timer)
    }
  }
}

/** OpenSSL's messages are mostly the names of its source files. */
function reasonOf(error: unknown): string {
  const { reason, library } = error as { reason?: string; library?: string }
  return library && reason ? reason : messageOf(error).trim()
}
