import type { ProducerError } from './errors.ts'

/** The broker that an event is about. */
export interface BrokerEvent {
  /** Its address, as `host:port`. */
  readonly broker: string
  /** Its id, or `null` for an address from the `brokers` option. */
  readonly brokerId: number | null
}

/** A connection ended. */
export interface DisconnectEvent extends BrokerEvent {
  /** Why; absent if the producer closed it in good order. */
  readonly error: ProducerError | undefined
}

/** A request was answered, or will not be. */
export interface RequestEvent extends BrokerEvent {
  /** Kafka's name for the request, such as `Produce`. */
  readonly api: string
  /** Kafka's number for the request. */
  readonly apiKey: number
  /** The version that was sent. */
  readonly version: number
  /** The request's number on its connection. */
  readonly correlationId: number
  /** The request's size on the wire. */
  readonly bytes: number
  /** From the write to the reply. */
  readonly durationMs: number
  /** Why no reply came; absent if one did. */
  readonly error: ProducerError | undefined
  /** Whether `requestTimeoutMs` ran out. */
  readonly timedOut: boolean
}

/** A batch is stored, or has failed. */
export interface BatchEvent {
  /** The topic's name. */
  readonly topic: string
  /** -1 if it failed before partitions were known. */
  readonly partition: number
  /** How many records, of all scopes. */
  readonly count: number
  /** The encoded size before compression. */
  readonly bytes: number
  /** The size as sent. */
  readonly wireBytes: number
  /** The first record's offset, if the broker gave one. */
  readonly baseOffset: bigint | null
  /** How often it was sent. */
  readonly attempts: number
  /** From the acceptance of its first record to the outcome. */
  readonly latencyMs: number
  /** Absent if it is stored. */
  readonly error: ProducerError | undefined
}

/** An attempt to store a batch failed, and the batch is kept for another. */
export interface RetryEvent {
  /** The topic's name. */
  readonly topic: string
  /** The batch's partition. */
  readonly partition: number
  /** How many records. */
  readonly count: number
  /** How often it has been sent so far. */
  readonly attempts: number
  /** What went wrong. */
  readonly error: ProducerError
}

/** A broker says that the client is over its quota. */
export interface ThrottleEvent extends BrokerEvent {
  /** How long that connection pauses. */
  readonly throttleTimeMs: number
}

/** A producer's events. Each is also published on the `node:diagnostics_channel` named `millrace:<event>`. */
export interface ProducerEvents {
  /** A broker answered, for the first time or after an outage. */
  online: [event: BrokerEvent]
  /** Every known broker and seed failed its latest dial. */
  offline: [event: { readonly error: ProducerError }]
  /** A connection is open and logged in. */
  connect: [event: BrokerEvent]
  /** A connection that was open has ended. */
  disconnect: [event: DisconnectEvent]
  /** A request was answered, or will not be. */
  request: [event: RequestEvent]
  /** A batch is stored, or has failed. */
  batch: [event: BatchEvent]
  /** A batch will be sent again. */
  retry: [event: RetryEvent]
  /** A broker asked for a pause. */
  throttle: [event: ThrottleEvent]
}
