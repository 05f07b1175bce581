import type { Batch } from './wire/batch.ts'
import type { ApiName, RequestBody } from './wire/messages.ts'

/** A client's connection to one broker. */
export interface ConnectionInfo {
  /** Counts from 1, across the cluster. */
  readonly id: number
  /** The id of the broker that accepted it. */
  readonly broker: number
  /** The name that the client asked for in its TLS handshake (SNI). */
  readonly servername: string | undefined
  /** The common name in the client's certificate. */
  readonly clientCertificateName: string | undefined
  /** Who logged in through SASL. */
  principal: string | undefined
}

/** Hears that a broker has closed a connection, and why. */
export type CloseListener = (connection: ConnectionInfo, reason: string) => void

/** A batch as a Produce request carried it. */
export interface OfferedBatch extends Batch {
  /** The topic's name, even where the request gave its id. */
  readonly topic: string
  /** The partition that it is for. */
  readonly partition: number
}

/** A request that a broker has read. `api` tells the type of `body`. */
export type SeenRequest<Api extends ApiName = ApiName> = {
  [Name in Api]: {
    readonly api: Name
    readonly version: number
    readonly correlationId: number
    readonly clientId: string | null
    /** The id of the broker that read it. */
    readonly broker: number
    readonly connection: ConnectionInfo
    /** The size of the frame, without its length prefix. */
    readonly sizeBytes: number
    /** When it was read, on the cluster's monotonic clock. */
    readonly atMs: number
    readonly body: RequestBody<Name>
    /** The batches of a Produce. Empty for other APIs. */
    readonly batches: readonly OfferedBatch[]
  }
}[Api]

const MAX_REQUESTS = 1000
const MAX_REQUEST_BYTES = 16 * 1024 * 1024
const MAX_PROTOCOL_ERRORS = 100

/** Counts every request, and keeps the latest. */
export class RequestLog {
  readonly counts = new Map<ApiName, number>()
  readonly latest: SeenRequest[] = []
  readonly protocolErrors: string[] = []
  #heldBytes = 0

  add(request: SeenRequest): void {
    this.counts.set(request.api, (this.counts.get(request.api) ?? 0) + 1)
    this.latest.push(request)
    this.#heldBytes += request.sizeBytes
    while (this.latest.length > MAX_REQUESTS || (this.#heldBytes > MAX_REQUEST_BYTES && this.latest.length > 1)) {
      this.#heldBytes -= this.latest.shift()?.sizeBytes ?? 0
    }
  }

  addProtocolError(text: string): void {
    if (this.protocolErrors.push(text) > MAX_PROTOCOL_ERRORS) this.protocolErrors.shift()
  }
}
