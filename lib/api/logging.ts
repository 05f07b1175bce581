import type { LogFields, Logger, LogLevel } from './options.ts'

const FIELDS = ['topic', 'partition', 'broker', 'code', 'kafkaCode'] as const

/**
 * pino wants fields before the message and winston after it, and other loggers would print them or take them for
 * something else. Both have `child`, so the fields go that way or not at all. `about` may be an error.
 */
export function writeLog(logger: Logger, level: LogLevel, line: string, about: LogFields = {}): unknown {
  const fields = FIELDS.flatMap((name) => (about[name] === undefined ? [] : [[name, about[name]]]))
  let target = logger
  try {
    const child = fields.length > 0 ? (logger as Parent).child?.(Object.fromEntries(fields)) : undefined
    if (typeof child?.[level] === 'function') target = child
  } catch {
    // Its `child` means something else, and the line must not be lost for that.
  }
  return target[level](line)
}

type Parent = Logger & { child?(fields: LogFields): Logger }
