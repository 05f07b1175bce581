import { ProducerError } from '../../api/errors.ts'
import type { Batch } from '../accumulator/batch.ts'
import type { HangUp } from '../accumulator/batch-state.ts'
import type { Connection } from '../cluster/connection.ts'
import { USUAL_REQUEST_BYTES } from './request-sizer.ts'

/** No broker or proxy has a size limit below this. */
const MIN_LIMIT_BYTES = 4096
/** After this many hang-ups in a row a batch is sent alone, so that the next one can be laid at its door. */
const SUSPECT_HANG_UPS = 2
/** After this many that point to its size, it is too large. */
const MAX_SIZE_HANG_UPS = 5

export function isSuspect({ doubt }: Batch): boolean {
  return doubt !== null && doubt.hangUps >= SUSPECT_HANG_UPS
}

export function isOversize({ doubt }: Batch): boolean {
  return doubt !== null && doubt.sizeHangUps >= MAX_SIZE_HANG_UPS
}

export function tooLargeToRead({ wireBytes, queue }: Batch, cause: ProducerError): ProducerError {
  const message =
    `Broker ${cause.broker} hung up ${MAX_SIZE_HANG_UPS} times on a request of ${wireBytes} bytes, and answers smaller ` +
    "ones. It is probably over socket.request.max.bytes, or the service's own limit. Raise that, compress, or send less."
  return new ProducerError('RECORD_TOO_LARGE', message, { broker: cause.broker, topic: queue.topic.name, cause })
}

/**
 * A broker answers a request over its size limit by hanging up, which looks like any fault of the network. This tells
 * the two apart, for the connections to one broker: a hang-up points to size only if the request was the one being
 * read, held one batch, and is larger than Produce requests that the same connection has answered.
 */
export class HangUpJudge {
  #largestEverBytes = 0
  /** The last connection to have a Produce request answered, and its largest. */
  #witness: Connection | null = null
  #largestWitnessedBytes = 0
  #probedOn: Connection | null = null

  answered(connection: Connection, requestBytes: number): void {
    if (connection !== this.#witness) this.#largestWitnessedBytes = 0
    this.#witness = connection
    this.#probedOn = null
    this.#largestWitnessedBytes = Math.max(this.#largestWitnessedBytes, requestBytes)
    this.#largestEverBytes = Math.max(this.#largestEverBytes, requestBytes)
  }

  /**
   * Whether an empty Produce request should go before a suspect, to show that small ones get through. After one that
   * got no answer the suspect goes without, in case this service takes no empty requests.
   */
  takeProbe(connection: Connection, requestBytes: number): boolean {
    if (connection === this.#witness || requestBytes < MIN_LIMIT_BYTES || this.#isOutlandish(requestBytes)) return false
    this.#probedOn = this.#probedOn === null ? connection : null
    return this.#probedOn !== null
  }

  /** `wasAlone` says that the request held one batch, and no other was unanswered when it was sent. */
  judge(connection: Connection, requestBytes: number, wasAlone: boolean): HangUp | null {
    if (!connection.wasHungUp || requestBytes < MIN_LIMIT_BYTES) return null
    const isWitnessed = connection === this.#witness && requestBytes > this.#largestWitnessedBytes
    return wasAlone && (isWitnessed || this.#isOutlandish(requestBytes)) ? 'points-to-size' : 'may-be-size'
  }

  /** For such a size, the handshake and the Metadata request of each connection are witnesses enough. */
  #isOutlandish(requestBytes: number): boolean {
    return requestBytes > Math.max(USUAL_REQUEST_BYTES, this.#largestEverBytes)
  }
}
