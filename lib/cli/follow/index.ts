import { createHash } from 'node:crypto'
import { existsSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Bytes } from '../../index.ts'
import { EXIT, type ExitCode } from '../exit.ts'
import { LineReader } from '../input/lines.ts'
import { type Extras, endless, InputError, type RecordSink } from '../input/reader.ts'
import { type Io, unlessAborted } from '../io.ts'
import { inOwnTerms } from '../own-terms.ts'
import { Account, type Destination, type Template } from '../produce/destination.ts'
import { MAX_NAMED_SKIPS, type Plan, sizeOf } from '../produce/feed.ts'
import { toSpool } from '../produce/to-spool.ts'
import type { Spooling } from '../spooling.ts'
import type { Terminal } from '../terminal.ts'
import { plural } from '../units.ts'
import { Follower } from './follower.ts'
import { formatMark, type Mark, parseMark } from './mark.ts'
import type { Run } from './run.ts'

/** What a record takes in the spool beside its key and value, at most. */
const ENTRY_BYTES = 1024

/** Spools a file's lines, each with its place in the file, until Ctrl-C or a fault. */
export class Following implements RecordSink {
  readonly account = new Account()
  skipped = 0
  /** Why it stopped, if not for Ctrl-C or `--count`. */
  error: { exitCode: ExitCode; message: string } | null = null
  readonly #plan: Plan
  readonly #spooling: Spooling
  readonly #topic: string
  readonly #terminal: Terminal
  readonly #destination: Destination
  readonly #maxRecordBytes: number
  #run!: Run
  /** The reader's number for the line before the run, and for the line being put. */
  #lineBefore = 0
  #line = 0

  constructor(plan: Plan, template: Template, spooling: Spooling, terminal: Terminal) {
    this.#plan = plan
    this.#spooling = spooling
    this.#topic = template.topic
    this.#terminal = terminal
    this.#destination = toSpool(spooling, template, this.account, terminal, () =>
      formatMark(this.#markAfter(this.#line)),
    )
    // A writer that waits for room is sure of this much.
    this.#maxRecordBytes = spooling.spool.stats().maxBytes / 16 - ENTRY_BYTES
  }

  async run(io: Io): Promise<void> {
    try {
      await this.#read(AbortSignal.any([io.interrupted, this.account.halt.signal]))
    } catch (error) {
      if (!(error instanceof InputError)) throw error
      this.error = { exitCode: EXIT.badInput, message: error.message }
    } finally {
      await this.#destination.finish(io.abandoned)
    }
    const [failure] = this.account.failures.values()
    const message = failure?.error.message ?? this.#spooling.finalFault
    if (message === null) return
    this.error = {
      exitCode: EXIT.failed,
      message: `${inOwnTerms(message)}\nRun the same command again to resume.`,
    }
  }

  put(line: number, key: Bytes, value: Bytes, extras?: Extras): boolean {
    const bytes = sizeOf(key) + sizeOf(value)
    if (bytes > this.#maxRecordBytes) {
      this.reject(line, new InputError("It is over a sixteenth of the spool's size. Raise --spool-mib."))
      return true
    }
    this.account.acceptedBytes += bytes
    this.#line = line
    const hasRoom = this.#destination.put(++this.account.accepted, key ?? this.#plan.key, value, extras)
    return hasRoom && this.account.accepted < this.#plan.maxRecords
  }

  warn(line: number, message: string): void {
    this.#terminal.note(`${this.#placeOf(line)}: ${message}`)
  }

  reject(line: number, error: InputError): void {
    if (!this.#plan.skipsBadLines)
      throw new InputError(`${this.#placeOf(line)}: ${error.message} To go on past it, add --on-bad-line skip.`)
    if (++this.skipped > MAX_NAMED_SKIPS) return
    this.warn(
      line,
      `Skipped. ${error.reason}${this.skipped === MAX_NAMED_SKIPS ? ' From here on they are only counted.' : ''}`,
    )
  }

  tell(): void {
    this.#terminal.print(`Spooled ${plural(this.account.stored, 'record')} for ${this.#topic}.`)
    if (this.skipped > 0) this.#terminal.error(`${plural(this.skipped, 'bad line')} skipped.`)
    if (this.error !== null) this.#terminal.error(this.error.message)
  }

  #markAfter(line: number): Mark {
    return this.#run.markAfter(line - this.#lineBefore)
  }

  #placeOf(line: number): string {
    return `${this.#run.path}, line ${this.#markAfter(line).line - 1}`
  }

  async #read(stop: AbortSignal): Promise<void> {
    const [{ path, options }] = this.#plan.inputs
    const reader = new LineReader(options, this, 1)
    const follower = new Follower(path, this.#lastMark(), options.delimiter ?? Buffer.from('\n'), options.isRaw, {
      warn: (message) => this.#terminal.warn(message),
      began: (mark) => writeFileSync(this.#firstMarkPath, formatMark(mark), { flush: true }),
    })
    if (!existsSync(path)) this.#terminal.note(`${path} does not exist. Waiting for it.`)
    for await (const run of follower.follow(stop)) {
      if (this.#spooling.finalFault !== null) return
      if (run === null) continue
      this.#run = run
      this.#lineBefore = reader.line - 1
      if (run.isTooLong) this.reject(reader.line, endless(reader.adviceIfEndless))
      for (const _pause of run.isTooLong ? [] : reader.read(run.bytes, 'end')) {
        if (this.account.accepted >= this.#plan.maxRecords) return
        await unlessAborted(stop, this.#destination.drained())
        // A fault of the disk must reach the account before a later position is written.
        await nextTurn()
        if (stop.aborted) return
      }
    }
  }

  #lastMark(): Mark | null {
    const position = this.#spooling.spool.lastPosition(this.#topic)
    return parseMark(position ?? (existsSync(this.#firstMarkPath) ? readFileSync(this.#firstMarkPath, 'utf8') : null))
  }

  /** Until a first line is in the spool, only this says which file it will come from. */
  get #firstMarkPath(): string {
    return join(this.#spooling.dir, `follow.${createHash('sha256').update(this.#topic).digest('hex').slice(0, 24)}`)
  }
}
