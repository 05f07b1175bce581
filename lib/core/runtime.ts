import type { ProducerEvents } from '../api/events.ts'
import type { LogFields, LogLevel } from '../api/options.ts'
import type { Settings } from '../config/settings.ts'
import type { Host } from '../host.ts'
import type { Metrics } from './metrics.ts'
import type { Scheduler } from './scheduler.ts'

/** Where the engine tells what happens. User code hears of it only after the pump. */
export interface EventSink {
  /** Whether anyone listens. Asked first where building the event would cost something for each batch or request. */
  wants(name: keyof ProducerEvents): boolean
  emit<Name extends keyof ProducerEvents>(name: Name, event: ProducerEvents[Name][0]): void
  log(level: LogLevel, message: string, about?: LogFields): void
  /** Tells of a mistake in the program: to the logger, or without one in a process warning. */
  warnOfMistake(message: string): void
  /** Runs user code whose failure is no record's: a throw is logged, and goes no further. */
  guard(what: string, task: () => void): void
}

/** What every part of the engine shares. */
export interface Runtime {
  readonly host: Host
  readonly settings: Settings
  readonly scheduler: Scheduler
  readonly events: EventSink
  readonly metrics: Metrics
}
