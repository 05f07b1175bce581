import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process'
import { createInterface } from 'node:readline'
import type { Round } from './drivers/driver.ts'
import { lastLines } from './install.ts'
import { peakRssMiB } from './memory.ts'

/** One client's process. Between rounds it idles, so its warm-up is paid for once. */
export class DriverProcess {
  readonly #child: ChildProcessWithoutNullStreams
  readonly #lines: AsyncIterator<string>
  readonly #closed: Promise<unknown>
  #stderr = ''

  constructor([program, ...args]: string[], env: Record<string, string>) {
    this.#child = spawn(program, args, { env: { ...process.env, ...env } })
    this.#closed = new Promise((resolve) => this.#child.once('close', resolve))
    this.#lines = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]()
    const note = (text: unknown): void => {
      this.#stderr = `${this.#stderr}${text}`.slice(-8192)
    }
    this.#child.stderr.on('data', note)
    this.#child.on('error', note)
    this.#child.stdin.on('error', note)
  }

  /** Has the driver do one round, and kills it if that takes over `limitMs`. */
  async round(command: string, limitMs: number): Promise<Round> {
    let isLate = false
    const timer = setTimeout(() => {
      isLate = true
      this.#child.kill('SIGKILL')
    }, limitMs)
    this.#child.stdin.write(`${command}\n`)
    try {
      // A client's library may log to the same stream.
      for (let line = await this.#lines.next(); !line.done; line = await this.#lines.next()) {
        if (line.value.startsWith('{"records":')) return JSON.parse(line.value)
      }
      await this.#closed
      throw new Error(isLate ? `no result within ${limitMs / 1000} s` : `it exited: ${this.#cause()}`)
    } finally {
      clearTimeout(timer)
    }
  }

  peakRssMiB(): number | null {
    return peakRssMiB(this.#child.pid)
  }

  async stop(): Promise<void> {
    this.#child.kill('SIGKILL')
    await this.#closed
  }

  #cause(): string {
    return /^\S*(Error|Exception)\b.*/m.exec(this.#stderr)?.[0] ?? lastLines(this.#stderr)
  }
}
