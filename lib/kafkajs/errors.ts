// kafkajs's error classes. Each states its name, because a minifier renames the class.
import { twins } from './error-twins.ts'

/** The options of a `KafkaJSError`. */
export interface KafkaJSErrorMetadata {
  /** Default `true`. */
  retriable?: boolean
  /** What led to it. */
  cause?: Error | undefined
  /** Not kept, as in kafkajs. */
  topic?: string
  /** Not kept, as in kafkajs. */
  partitionId?: number
  /** Not kept, as in kafkajs. */
  metadata?: object
}

/** The parent of every error here. One that comes from Millrace has its `ProducerError` in the chain of causes. */
export class KafkaJSError extends Error {
  override readonly name: string = 'KafkaJSError'
  /** Whether the same call could succeed later. */
  readonly retriable: boolean
  /** Never set. */
  declare readonly helpUrl?: string
  declare readonly cause?: Error

  constructor(error: Error | string = '', { retriable = true, cause }: KafkaJSErrorMetadata = {}) {
    super(typeof error === 'string' ? error : error.message, cause && { cause })
    this.retriable = retriable
    Object.setPrototypeOf(this, (twins.get(new.target) ?? new.target).prototype)
  }

  /** Where kafkajs is installed, errors are made as its classes, and its errors count as these. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: It is the subclass that was asked about.
    const candidates = [this, twins.get(this)]
    return candidates.some((each) => each && Object.prototype.isPrototypeOf.call(each.prototype, value as object))
  }
}

/** A call that would fail the same way again. */
export class KafkaJSNonRetriableError extends KafkaJSError {
  override readonly name: string = 'KafkaJSNonRetriableError'

  constructor(error: Error | string = '', { cause }: KafkaJSErrorMetadata = {}) {
    super(error, { retriable: false, cause })
  }
}

/** A broker's refusal. */
export class KafkaJSProtocolError extends KafkaJSError {
  override readonly name: string = 'KafkaJSProtocolError'
  /** kafkajs's name for the error code. */
  readonly type: string
  /** Kafka's error code. */
  readonly code: number

  constructor(
    error: (Error & { type?: string; code?: number; retriable?: boolean }) | string,
    metadata: KafkaJSErrorMetadata = {},
  ) {
    const { type = 'UNKNOWN', code = -1, retriable } = typeof error === 'string' ? {} : error
    super(error, { retriable, ...metadata })
    this.type = type
    this.code = code
  }
}

/** Time ran out. `cause` is the last fault. */
export class KafkaJSNumberOfRetriesExceeded extends KafkaJSNonRetriableError {
  override readonly name: string = 'KafkaJSNumberOfRetriesExceeded'
  declare readonly stack: string
  /** The `retries` option. */
  readonly retryCount: number
  /** The pause that would have come next. */
  readonly retryTime: number

  constructor(error: Error | string, { retryCount = 0, retryTime = 0 } = {}) {
    super(error, { cause: typeof error === 'string' ? undefined : error })
    this.retryCount = retryCount
    this.retryTime = retryTime
  }
}

/** A broker could not be reached. */
export class KafkaJSConnectionError extends KafkaJSError {
  override readonly name: string = 'KafkaJSConnectionError'
  /** As `host:port`. */
  readonly broker: string
  /** Node's code, such as `ECONNREFUSED`. */
  readonly code: string | undefined

  constructor(error: Error | string, metadata: KafkaJSErrorMetadata & { broker?: string; code?: string } = {}) {
    super(error, metadata)
    this.broker = metadata.broker ?? ''
    this.code = metadata.code
  }
}

/** A broker did not answer. */
export class KafkaJSRequestTimeoutError extends KafkaJSError {
  override readonly name: string = 'KafkaJSRequestTimeoutError'
  /** As `host:port`. */
  declare readonly broker: string
  /** Not set by the producer. */
  declare readonly correlationId: number
  /** Not set by the producer. */
  declare readonly createdAt: number
  /** Not set by the producer. */
  declare readonly sentAt: number
  /** Not set by the producer. */
  declare readonly pendingDuration: number

  constructor(
    error: Error | string,
    { cause, ...fields }: Partial<KafkaJSRequestTimeoutError> & { clientId?: string } = {},
  ) {
    super(error, { cause })
    Object.assign(this, fields)
  }
}

/** A login was refused. */
export class KafkaJSSASLAuthenticationError extends KafkaJSNonRetriableError {
  override readonly name: string = 'KafkaJSSASLAuthenticationError'
}

/** `consumer()` or `admin()` was called, and kafkajs is not installed. */
export class KafkaJSNotImplemented extends KafkaJSNonRetriableError {
  override readonly name: string = 'KafkaJSNotImplemented'
}

/** The broker is too old for the call. */
export class KafkaJSServerDoesNotSupportApiKey extends KafkaJSNonRetriableError {
  override readonly name: string = 'KafkaJSServerDoesNotSupportApiKey'
  /** Not set by the producer. */
  declare readonly apiKey: number
  /** Not set by the producer. */
  declare readonly apiName: string

  constructor(error: Error | string, { cause, ...fields }: Partial<KafkaJSServerDoesNotSupportApiKey> = {}) {
    super(error, { cause })
    Object.assign(this, fields)
  }
}

/** Never thrown: a `KafkaJSConnectionError` takes its place. */
export class KafkaJSConnectionClosedError extends KafkaJSConnectionError {
  override readonly name: string = 'KafkaJSConnectionClosedError'
}

/** Never thrown. */
export class KafkaJSMetadataNotLoaded extends KafkaJSError {
  override readonly name: string = 'KafkaJSMetadataNotLoaded'
}

/** Never thrown. */
export class KafkaJSTopicMetadataNotLoaded extends KafkaJSMetadataNotLoaded {
  override readonly name: string = 'KafkaJSTopicMetadataNotLoaded'
  /** The topic's name. */
  readonly topic: string

  constructor(error: Error | string, { topic = '' } = {}) {
    super(error)
    this.topic = topic
  }
}

/** Never thrown. */
export class KafkaJSBrokerNotFound extends KafkaJSError {
  override readonly name: string = 'KafkaJSBrokerNotFound'
}

/** Never thrown. */
export class KafkaJSNoBrokerAvailableError extends KafkaJSError {
  override readonly name: string = 'KafkaJSNoBrokerAvailableError'
}

/** Never thrown. */
export class KafkaJSGroupCoordinatorNotFound extends KafkaJSNonRetriableError {
  override readonly name: string = 'KafkaJSGroupCoordinatorNotFound'
}

/** Never thrown. */
export class KafkaJSInvariantViolation extends KafkaJSNonRetriableError {
  override readonly name: string = 'KafkaJSInvariantViolation'
}

/** Never thrown. */
export class KafkaJSTimeout extends KafkaJSNonRetriableError {
  override readonly name: string = 'KafkaJSTimeout'
}

/** Never thrown. */
export class KafkaJSLockTimeout extends KafkaJSTimeout {
  override readonly name: string = 'KafkaJSLockTimeout'
}
