import type { ProducerEvents } from '../api/events.ts'
import type { Logger } from '../api/options.ts'
import type { Settings } from '../config/settings.ts'
import type { Host } from '../host.ts'
import type { Metrics } from './metrics.ts'
import type { Scheduler } from './scheduler.ts'

/** Where the engine tells what happens. User code hears of it only after the pump. */
export interface EventSink {
  /** Whether anyone listens. Asked first where building the event would cost something for each batch or request. */
  wants(name: keyof ProducerEvents): boolean
  emit<Name extends keyof ProducerEvents>(name: Name, event: ProducerEvents[Name][0]): void
  log(level: keyof Logger, message: string): void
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
