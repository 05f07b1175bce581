import { errorName, isRetriable, TRANSACTION_ABORTABLE } from '../../../protocol/error-codes.ts'
import { type ErrorDetails, ProducerError } from '../../api/errors.ts'
import { formatAddress } from '../../config/addresses.ts'
import type { Address } from '../../host.ts'
import { NodeCounters } from '../metrics.ts'
import type { Runtime } from '../runtime.ts'

/** A broker's own words are quoted up to this length. */
const MAX_QUOTED_CHARS = 400

/** The far end of some connections: a seed, or a broker at the address that it advertises. */
export class Node {
  readonly address: Address
  readonly label: string
  /** `null` for a seed. */
  readonly id: number | null
  /** The node that told us of this one. */
  readonly advertisedBy: string | null
  readonly counters: Readonly<NodeCounters>
  /** It has completed a handshake and then dropped a request, as a listener that requires SASL does. */
  hasHungUp = false

  constructor(
    { host, port }: Address,
    id: number | null,
    advertisedBy: string | null,
    counters: Readonly<NodeCounters> = new NodeCounters(),
  ) {
    this.counters = counters
    this.address = { host, port }
    this.label = formatAddress(this.address)
    this.id = id
    this.advertisedBy = advertisedBy
  }
}

export function connectionFault(node: Node, message: string, details: ErrorDetails = {}): ProducerError {
  return new ProducerError('CONNECTION_FAILED', message, { retriable: true, broker: node.label, ...details })
}

/** `what` completes "The address leads to". */
export function misroutedFault(node: Node, what: string): ProducerError {
  const message = `${node.label} leads to ${what}. If this lasts, check the brokers option, advertised.listeners and any proxy or DNS name between.`
  return connectionFault(node, message, { kafkaCode: 'REBOOTSTRAP_REQUIRED' })
}

/** Explains a link that ended by itself. The stage tells the usual mistakes apart. */
export function closedFault({ host }: Runtime, node: Node, stage: string, cause: Error | null): ProducerError {
  // The host has already explained what only it can know, such as a bad certificate.
  if (cause instanceof ProducerError) return cause
  const reason = cause === null ? 'it closed the connection' : cause.message
  const details = { cause: cause ?? undefined }
  if (stage === 'dial') return connectionFault(node, `Cannot connect to ${node.label}: ${reason}.`, details)
  let hint = ''
  if (stage === 'versions')
    hint = ' It never spoke Kafka: check the port, and whether it expects TLS or a client certificate.'
  if (stage === 'first-request' && host.login === null && node.id === null) {
    hint =
      ' It answered nothing after the handshake, as a listener that requires SASL does: if this one does, set the sasl option.'
  }
  return connectionFault(node, `Lost the connection to ${node.label}: ${reason}.${hint}`, details)
}

/** Adds why we dialled an address that the user never gave. */
export function explainAdvertised(node: Node, fault: ProducerError): ProducerError {
  if (node.advertisedBy === null || node.advertisedBy === node.label || fault.code !== 'CONNECTION_FAILED') return fault
  const hint =
    `${node.advertisedBy} gave ${node.label} as the address of broker ${node.id}. If that broker is running, ` +
    'set its advertised.listeners to an address that this machine can reach.'
  return connectionFault(node, `${fault.message} ${hint}`, { cause: fault.cause, retriable: fault.retriable })
}

export function leaderlessError(topic: string, partition: number): ProducerError {
  const message = `Partition ${partition} of topic ${topic} has no live leader. Check that the brokers with its replicas are up.`
  return new ProducerError('BROKER_REFUSED', message, {
    retriable: true,
    topic,
    partition,
    kafkaCode: 'LEADER_NOT_AVAILABLE',
  })
}

/** A Kafka error code as an error. `what` completes "Broker … refused". */
export function brokerError(
  broker: string,
  what: string,
  errorCode: number,
  brokerMessage: string | null = null,
  remedy = '',
  details: ErrorDetails & { code?: ProducerError['code'] } = {},
): ProducerError {
  const kafkaCode = errorName(errorCode)
  const { code = kafkaCode.endsWith('_AUTHORIZATION_FAILED') ? 'AUTHORIZATION_FAILED' : 'BROKER_REFUSED', ...rest } =
    details
  const quoted = brokerMessage ? ` (${brokerMessage.slice(0, MAX_QUOTED_CHARS)})` : ''
  const message = `Broker ${broker} refused ${what} with ${kafkaCode}${quoted}. ${remedy}`.trimEnd()
  // The request is not worth repeating after TRANSACTION_ABORTABLE, but the transaction is.
  const retriable = isRetriable(errorCode) || errorCode === TRANSACTION_ABORTABLE
  return new ProducerError(code, message, { retriable, broker, kafkaCode, ...rest })
}
