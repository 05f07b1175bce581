import type { Readable } from 'node:stream'
import { isatty } from 'node:tty'
import { EXIT } from './exit.ts'

export interface Output {
  write(text: string | Uint8Array, done?: (error?: Error | null) => void): unknown
  readonly isTTY?: boolean
  readonly columns?: number
}

/** What a command has of its process, so that a test can stand in for it. */
export interface Io {
  /** It is read through `fd` where that is quicker, and then never opened. */
  readonly stdin: { readonly fd?: number; readonly isTTY?: boolean; open(): Readable }
  readonly stdout: Output
  readonly stderr: Output
  readonly env: Readonly<Record<string, string | undefined>>
  /** The first Ctrl-C: start nothing new, and finish what is under way. */
  readonly interrupted: AbortSignal
  /** The second: stop waiting. */
  readonly abandoned: AbortSignal
}

/** npm and tsx pass on a signal that the terminal has already sent to the whole group. */
const SAME_KEYPRESS_MS = 200

/** The real process. A third signal ends it in the usual way. */
export function processIo(): Io {
  const stages = [new AbortController(), new AbortController()]
  const [interrupted, abandoned] = stages.map(({ signal }) => signal)
  let signalledAtMs = Number.NEGATIVE_INFINITY
  const signals = ['SIGINT', 'SIGTERM'] as const
  const onSignal = (): void => {
    if (performance.now() - signalledAtMs < SAME_KEYPRESS_MS) return
    signalledAtMs = performance.now()
    stages.shift()?.abort()
    if (stages.length === 0) for (const signal of signals) process.off(signal, onSignal)
  }
  for (const signal of signals) process.on(signal, onSignal)
  // A reader that has left, as `head` does, is no reason to drop the records that are on their way.
  let hasLostOutput = false
  process.stdout.on('error', ({ code, message }: NodeJS.ErrnoException) => {
    if (code === 'EPIPE' || hasLostOutput) return
    hasLostOutput = true
    process.stderr.write(`millrace: Cannot write to standard output, so what it holds is incomplete. ${message}\n`)
    process.once('exit', () => {
      process.exitCode ||= EXIT.failed
    })
  })
  // There is nowhere left to say so.
  process.stderr.on('error', () => {})
  return {
    stdin: { fd: 0, isTTY: isatty(0), open: () => process.stdin },
    stdout: process.stdout,
    stderr: process.stderr,
    env: process.env,
    interrupted,
    abandoned,
  }
}

/** Settles as `work` does, or with `undefined` once `signal` aborts. Unlike `Promise.race`, it leaves nothing behind. */
export function unlessAborted<T>(signal: AbortSignal, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => resolve(undefined)
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', onAbort))
    if (signal.aborted) onAbort()
    else signal.addEventListener('abort', onAbort, { once: true })
  })
}

/** Resolves once all that was written has left, so that a slow reader holds the writer back. `false` if it has gone. */
export function drained(output: Output): Promise<boolean> {
  return new Promise((resolve) => output.write('', (error) => resolve(!error)))
}
