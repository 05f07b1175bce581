/** The stable name of a failure. `docs/errors.md` has a heading for each. */
export type ErrorCode =
  | 'INVALID_CONFIG'
  | 'INVALID_RECORD'
  | 'INVALID_STATE'
  | 'RECORD_TOO_LARGE'
  | 'BUFFER_FULL'
  | 'OFFLINE'
  | 'UNKNOWN_TOPIC'
  | 'UNKNOWN_PARTITION'
  | 'DELIVERY_TIMEOUT'
  | 'CONNECTION_FAILED'
  | 'AUTHENTICATION_FAILED'
  | 'AUTHORIZATION_FAILED'
  | 'UNSUPPORTED'
  | 'BROKER_REFUSED'
  | 'FLUSH_FAILED'
  | 'HANDLER_FAILED'
  | 'STOPPED'
  | 'FENCED'
  | 'TRANSACTION_ABORTED'
  | 'CLOSED'
  | 'ABORTED'
  | 'SPOOL_FAILED'
  | 'SCHEMA_REFUSED'

/**
 * What became of a failed record or transaction.
 *
 * - `'not-written'`: it is not in the log and never will be. Sending it again is safe.
 * - `'unknown'`: it may be in the log.
 * - `'aborted'`: the transaction was aborted, so `read_committed` consumers see none of it.
 */
export type Outcome = 'not-written' | 'unknown' | 'aborted'

/** What a record that timed out was waiting for. */
export type WaitingFor =
  | 'metadata'
  | 'leader'
  | 'connection'
  | 'producer-id'
  | 'transaction'
  | 'throttle'
  | 'backlog'
  | 'retry'
  | 'acknowledgement'

/** The fields of a {@link ProducerError}. Those that do not apply are absent. */
export type ErrorDetails = Partial<Omit<ProducerError, 'name' | 'message' | 'stack' | 'code' | 'toJSON'>>

/** Every failure that Millrace reports. It never holds a secret or a record's data. */
export class ProducerError extends Error {
  /** The stable name of the failure. */
  readonly code: ErrorCode
  /** Whether the same record could succeed later. */
  readonly retriable: boolean
  /** What became of the record or transaction. */
  declare readonly outcome?: Outcome
  /** The topic concerned. */
  declare readonly topic?: string
  /** The partition concerned. */
  declare readonly partition?: number
  /** The broker concerned, as `host:port`. */
  declare readonly broker?: string
  /** Kafka's own name for the error, such as `NOT_ENOUGH_REPLICAS`. */
  declare readonly kafkaCode?: string
  /** On `DELIVERY_TIMEOUT`: what the record was waiting for. */
  declare readonly waitingFor?: WaitingFor
  /** On `FLUSH_FAILED`: how many records failed. */
  declare readonly failedCount?: number
  /** On `FLUSH_FAILED`: the first 100 errors. The records of one batch share an error, unless they have a `context`. */
  declare readonly errors?: readonly ProducerError[]
  /** From `sendAll`: the length of the unbroken run of stored records from the start. */
  declare readonly count?: number
  /** The failed record's `context`, which is not enumerable. From `sendAll`, that of the last record in the run. */
  declare readonly context?: unknown

  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    const { cause, retriable = false, ...fields } = details
    super(message, cause === undefined ? undefined : { cause })
    this.code = code
    this.retriable = retriable
    for (const [name, value] of Object.entries(fields)) if (value !== undefined) Object.assign(this, { [name]: value })
  }

  override get name(): string {
    return 'ProducerError'
  }

  /** The message and every field, for structured logs. */
  toJSON(): Record<string, unknown> {
    const cause =
      this.cause instanceof Error && !(this.cause instanceof ProducerError) ? this.cause.message : this.cause
    return { name: this.name, message: this.message, ...(this as object), cause }
  }
}

/** The same failure with more detail, such as the topic and outcome of one of the batches that it struck. */
export function withDetails(error: ProducerError, details: ErrorDetails): ProducerError {
  const detailed = new ProducerError(error.code, error.message, { ...error, cause: error.cause, ...details })
  return 'context' in details || 'context' in detailed ? detailed : hideContext(detailed, error.context)
}

/** The failure as one record's. A whole buffer of records may fail at once, so no new stack trace is taken. */
export function withContext(error: ProducerError, context: unknown): ProducerError {
  if (context === error.context) return error
  const { stackTraceLimit } = Error
  Reflect.set(Error, 'stackTraceLimit', 0)
  const own = withDetails(error, { context: undefined })
  Reflect.set(Error, 'stackTraceLimit', stackTraceLimit)
  own.stack = error.stack as string
  return hideContext(own, context)
}

/** A context may be a whole row or request, which must not reach a log along with the error. */
function hideContext(error: ProducerError, value: unknown): ProducerError {
  const set = (other: unknown): void => {
    value = other
  }
  return value === undefined ? error : Object.defineProperty(error, 'context', { get: () => value, set })
}

export function invalidConfig(message: string): ProducerError {
  return new ProducerError('INVALID_CONFIG', message)
}

/** Never throws, though user code can throw a value that has no text, such as an object without a prototype. */
export function messageOf(thrown: unknown): string {
  try {
    return String(thrown instanceof Error ? thrown.message : thrown)
  } catch {
    return 'a value that cannot be shown as text'
  }
}

/** Checked per batch, in production too. The engine catches the throw and fails the producer, not the process. */
export function invariant(holds: unknown, rule: string): asserts holds {
  if (!holds) throw new Error(`broken invariant: ${rule}`)
}

export function closedError(details: { outcome?: 'not-written' } = {}): ProducerError {
  return new ProducerError(
    'CLOSED',
    'The producer is closed. Make a new one, or call close() only after the last use.',
    details,
  )
}

export function stoppedError(what: 'producer' | 'scope', cause: ProducerError): ProducerError {
  const message = `The ${what} has stopped, and a new one is needed. It stopped on this: ${cause.message}`
  return new ProducerError('STOPPED', message, { outcome: 'not-written', cause })
}
