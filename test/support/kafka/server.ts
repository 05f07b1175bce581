import { type ChildProcess, spawn } from 'node:child_process'
import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { closeSync, openSync, readFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { tether } from './processes.ts'
import { until } from './until.ts'

const handedOut = new Set<number>()

/** A free loopback port from below the ephemeral range, so that no outgoing connection takes it during a restart. */
export async function freePort(): Promise<number> {
  return until('a free port', async () => {
    const port = randomInt(10_000, 32_000)
    if (handedOut.has(port)) return false
    handedOut.add(port)
    return new Promise<number | false>((resolve) => {
      const probe = createServer().on('error', () => resolve(false))
      probe.listen(port, '127.0.0.1', () => probe.close(() => resolve(port)))
    })
  })
}

/** A JVM that can be started again and again. It neither keeps this process alive nor outlives it. */
export class Server {
  readonly #command: string[]
  readonly #logPath: string
  #child: ChildProcess | undefined
  #paused = false

  constructor(command: string[], logPath: string) {
    this.#command = command
    this.#logPath = logPath
  }

  /** The process id, while there is a process. */
  get pid(): number | undefined {
    return this.#child?.pid
  }

  /** Whether it is started and not paused. */
  get running(): boolean {
    return this.#child !== undefined && !this.#paused
  }

  start(): void {
    if (this.#child) return
    const log = openSync(this.#logPath, 'a')
    this.#child = tether(spawn(this.#command[0], this.#command.slice(1), { stdio: ['ignore', log, log] }))
    closeSync(log)
    this.#child.unref()
    this.#child.once('exit', () => {
      this.#child = undefined
      this.#paused = false
    })
  }

  async end(signal: 'SIGKILL' | 'SIGTERM'): Promise<void> {
    if (!this.#child) return
    this.#child.ref()
    this.#child.kill(signal)
    this.setPaused(false)
    await once(this.#child, 'exit')
  }

  setPaused(paused: boolean): void {
    this.#paused = paused && this.#child !== undefined
    this.#child?.kill(paused ? 'SIGSTOP' : 'SIGCONT')
  }

  log(): string {
    return readFileSync(this.#logPath, 'utf8')
  }
}
