import { type Channel, channel } from 'node:diagnostics_channel'
import type { EventEmitter } from 'node:events'
import { isPromise } from 'node:util/types'
import { messageOf } from '../api/errors.ts'
import type { ProducerEvents } from '../api/events.ts'
import { writeLog } from '../api/logging.ts'
import type { LogFields, Logger } from '../api/options.ts'
import type { EventSink } from '../core/engine.ts'
import type { Host } from '../host.ts'

/** A logger may itself write to this producer, so a flood of failures must not feed on its own lines. */
const MAX_LINES_PER_SECOND = 20

/** Takes the engine's news to the producer's listeners, its diagnostics channels and its logger. */
export class Events implements EventSink {
  /** Runs user code once the engine is in a state that it may see. */
  readonly #later: (task: () => void) => void
  readonly #emitter: EventEmitter
  readonly #logger: Logger | null
  readonly #host: Host
  readonly #channels: Record<keyof ProducerEvents, Channel> = {
    online: channel('millrace:online'),
    offline: channel('millrace:offline'),
    connect: channel('millrace:connect'),
    disconnect: channel('millrace:disconnect'),
    request: channel('millrace:request'),
    batch: channel('millrace:batch'),
    retry: channel('millrace:retry'),
    throttle: channel('millrace:throttle'),
  }
  readonly #allowances = new Map<keyof Logger, { sinceMs: number; lines: number }>()
  #warned = false

  constructor(emitter: EventEmitter, logger: Logger | null, host: Host, later: (task: () => void) => void) {
    this.#later = later
    this.#emitter = emitter
    this.#logger = logger
    this.#host = host
  }

  wants(name: keyof ProducerEvents): boolean {
    return this.#channels[name].hasSubscribers || this.#emitter.listenerCount(name) > 0
  }

  emit<Name extends keyof ProducerEvents>(name: Name, event: ProducerEvents[Name][0]): void {
    if (!this.wants(name)) return
    this.#later(() => {
      if (this.#channels[name].hasSubscribers) this.#channels[name].publish({ ...event, producer: this.#emitter })
      // One by one, or a listener that throws would keep the event from those after it.
      for (const listener of this.#emitter.rawListeners(name))
        this.guard(`A listener for the ${name} event`, () => listener.call(this.#emitter, event))
    })
  }

  log(level: keyof Logger, message: string, about?: LogFields): void {
    const line = this.#lineFor(level, message)
    if (line !== null) this.#later(() => this.#write(level, line, about))
  }

  warnOfMistake(message: string): void {
    if (this.#logger === null) process.emitWarning(message, 'MillraceWarning')
    else this.log('warn', message)
  }

  /** It is called where user code may run, so the logger hears of a throw at once. */
  guard(what: string, task: () => unknown): void {
    attempt(task, (thrown) => {
      const message = `${what} threw: ${messageOf(thrown)}`
      const line = this.#lineFor('error', message)
      if (line !== null) this.#write('error', line)
      else if (this.#logger === null) this.#warnOnce(message)
    })
  }

  /** `null` if there is no logger, or the level has had its lines for this second. */
  #lineFor(level: keyof Logger, message: string): string | null {
    if (this.#logger === null) return null
    const nowMs = this.#host.nowMs()
    let allowance = this.#allowances.get(level)
    let skipped = 0
    if (allowance === undefined || nowMs - allowance.sinceMs >= 1000) {
      skipped = (allowance?.lines ?? 0) - MAX_LINES_PER_SECOND
      allowance = { sinceMs: nowMs, lines: 0 }
      this.#allowances.set(level, allowance)
    }
    if (++allowance.lines > MAX_LINES_PER_SECOND) return null
    return `millrace: ${message}${skipped > 0 ? ` (${skipped} earlier lines were left out.)` : ''}`
  }

  #write(level: keyof Logger, line: string, about?: LogFields): void {
    attempt(
      () => writeLog(this.#logger as Logger, level, line, about),
      (thrown) => this.#warnOnce(`The logger threw: ${messageOf(thrown)}`),
    )
  }

  #warnOnce(message: string): void {
    if (!this.#warned) process.emitWarning(message, 'MillraceWarning')
    this.#warned = true
  }
}

/** Runs user code. If it is `async`, its rejection would end the process, and every pending record with it. */
function attempt(task: () => unknown, onThrown: (thrown: unknown) => void): void {
  try {
    const result = task()
    if (isPromise(result)) result.catch(onThrown)
  } catch (thrown) {
    onThrown(thrown)
  }
}
