/** How much to log. */
export const logLevel = { NOTHING: 0, ERROR: 1, WARN: 2, INFO: 4, DEBUG: 5 } as const

/** One of the values of `logLevel`. */
export type logLevel = (typeof logLevel)[keyof typeof logLevel]

/** Each value as a type, as an enum has them. */
export declare namespace logLevel {
  type NOTHING = 0
  type ERROR = 1
  type WARN = 2
  type INFO = 4
  type DEBUG = 5
}

/** What is logged, with any extra fields. */
export interface LoggerEntryContent {
  /** In ISO 8601. */
  readonly timestamp: string
  /** One line of text. */
  readonly message: string
  [key: string]: unknown
}

/** One line of the log. */
export interface LogEntry {
  /** Such as `Producer`. */
  namespace: string
  /** Its level. */
  level: logLevel
  /** The level's name. */
  label: string
  /** The message and its fields. */
  log: LoggerEntryContent
}

/** Makes the function that writes the log. */
export type logCreator = (level: logLevel) => (entry: LogEntry) => void

/** A client's logger. */
export type Logger = Record<'error' | 'warn' | 'info' | 'debug', (message: string, extra?: object) => void> & {
  /** A logger under another name, which may have a level of its own. */
  namespace: (namespace: string, level?: logLevel) => Logger
  /** Sets the level of every namespace that has none of its own. */
  setLogLevel: (level: logLevel) => void
}

const CONSOLE_METHODS: Record<string, 'error' | 'warn' | 'info'> = { ERROR: 'error', WARN: 'warn', INFO: 'info' }

function writeToConsole({ namespace, label, log }: LogEntry): void {
  const message = namespace ? `[${namespace}] ${log.message}` : log.message
  console[CONSOLE_METHODS[label] ?? 'log'](JSON.stringify({ level: label, ...log, message }))
}

function levelInEnvironment(): logLevel | undefined {
  return (logLevel as Record<string, logLevel>)[process.env.KAFKAJS_LOG_LEVEL?.toUpperCase() ?? '']
}

export function createLogger(given: logLevel = logLevel.INFO, creator: logCreator = () => writeToConsole): Logger {
  let sharedLevel = levelInEnvironment() ?? given
  const write = creator(sharedLevel)
  function inNamespace(namespace: string | undefined, ownLevel: logLevel | undefined): Logger {
    const at = (label: keyof typeof logLevel) => (message: string, extra?: object) => {
      const level = logLevel[label]
      if (level > (ownLevel ?? sharedLevel)) return
      const log = { timestamp: new Date().toISOString(), logger: 'kafkajs', message, ...extra }
      write({ namespace: namespace as string, level, label, log })
    }
    return {
      error: at('ERROR'),
      warn: at('WARN'),
      info: at('INFO'),
      debug: at('DEBUG'),
      namespace: (name, level) => inNamespace(name, levelInEnvironment() ?? level),
      setLogLevel(level) {
        sharedLevel = level
      },
    }
  }
  return inNamespace(undefined, undefined)
}
