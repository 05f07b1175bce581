import type { Api, Throttled } from '../../protocol/api/api.ts'
import { API_VERSIONS, type ApiVersionsResponse } from '../../protocol/api/api-versions.ts'
import { METADATA } from '../../protocol/api/metadata.ts'
import { SASL_AUTHENTICATE } from '../../protocol/api/sasl-authenticate.ts'
import { SASL_HANDSHAKE } from '../../protocol/api/sasl-handshake.ts'
import { ILLEGAL_SASL_STATE, NONE, UNSUPPORTED_VERSION } from '../../protocol/error-codes.ts'
import { type BrokerVersions, chooseVersion } from '../../protocol/versions.ts'
import { messageOf, ProducerError, withDetails } from '../errors.ts'
import type { Login } from '../host.ts'
import type { Runtime } from '../runtime.ts'
import { connectionFault, type Peer, refusal } from './peer.ts'

export const SOFTWARE = { softwareName: 'millrace', softwareVersion: '0.1.0' }

/** What holds for one connection once it is ready. */
export interface Agreement {
  readonly versions: BrokerVersions
  readonly apiVersionsVersion: number
  /** The cluster's `transaction.version` feature, or 0. */
  readonly transactionVersion: number
  /** 0 if the session never ends. */
  readonly sessionMs: number
  readonly sessionStartMs: number
}

/** The side of a connection that the handshake drives. */
interface Wire {
  readonly peer: Peer
  readonly state: string
  stage: string
  send<Request, Response extends Throttled>(
    api: Api<Request, Response>,
    version: number,
    request: Request,
    done: (result: Response | ProducerError) => void,
  ): void
  agree(agreement: Agreement): void
  close(fault: ProducerError): void
}

/** Agrees on versions and logs in. It ends in `wire.agree` or `wire.close`. */
export function shakeHands(runtime: Runtime, wire: Wire, version: number): void {
  wire.stage = 'versions'
  wire.send(API_VERSIONS, version, SOFTWARE, (response) => {
    if (response instanceof ProducerError) return
    if (response.errorCode === NONE) takeVersions(runtime, wire, version, response)
    else if (response.errorCode === UNSUPPORTED_VERSION && version > 0) {
      // From Kafka 2.4 the refusal lists what would work.
      shakeHands(runtime, wire, chooseVersion(API_VERSIONS, response.versions, version - 1) ?? 0)
    } else wire.close(refusal(wire.peer.label, 'to list its versions', response.errorCode))
  })
}

function takeVersions(runtime: Runtime, wire: Wire, apiVersionsVersion: number, response: ApiVersionsResponse): void {
  const { login } = runtime.host
  const { versions } = response
  const needed: Api<never, Throttled>[] = login === null ? [METADATA] : [METADATA, SASL_HANDSHAKE, SASL_AUTHENTICATE]
  const missing = needed.find((api) => chooseVersion(api, versions) === null)
  if (missing !== undefined) {
    wire.close(unsupported(wire.peer, missing, "Millrace needs a broker's own listener, on Kafka 1.0 or later."))
    return
  }
  const transactionVersion = response.finalizedFeatures.get('transaction.version') ?? 0
  const agreement = { versions, apiVersionsVersion, transactionVersion, sessionMs: 0, sessionStartMs: 0 }
  if (login === null) wire.agree(agreement)
  else offerMechanism(runtime, wire, login, agreement)
}

export function unsupported(peer: Peer, api: Api<never, Throttled>, remedy: string): ProducerError {
  const message = `Broker ${peer.label} offers no version of ${api.name} that can be used. ${remedy}`
  return new ProducerError('UNSUPPORTED', message, { broker: peer.label })
}

function offerMechanism(runtime: Runtime, wire: Wire, login: Login, agreement: Agreement): void {
  wire.stage = 'login'
  wire.send(SASL_HANDSHAKE, SASL_HANDSHAKE.maxVersion, { mechanism: login.mechanism }, (response) => {
    if (response instanceof ProducerError) return
    if (response.errorCode === NONE) {
      logIn(runtime, wire, login, agreement)
      return
    }
    const remedy =
      response.errorCode === ILLEGAL_SASL_STATE || response.mechanisms.length === 0
        ? 'This listener does not use SASL: remove the sasl option, or use the port of one that does.'
        : `It offers ${response.mechanisms.slice(0, 20).join(', ')}: set sasl.mechanism to one of those.`
    const what = `the SASL mechanism ${login.mechanism}`
    wire.close(refusal(wire.peer.label, what, response.errorCode, null, remedy, { code: 'AUTHENTICATION_FAILED' }))
  })
}

function logIn({ scheduler }: Runtime, wire: Wire, login: Login, agreement: Agreement): void {
  const { peer } = wire
  const version = chooseVersion(SASL_AUTHENTICATE, agreement.versions) as number
  let agreed = agreement

  // A refusal goes back through the mechanism, which strips any secret that the broker echoes.
  const exchange = (authBytes: Uint8Array, reply: (result: Buffer | Error) => void): void => {
    const sessionStartMs = scheduler.nowMs
    if (wire.state !== 'connecting') {
      reply(connectionFault(peer, `The login to ${peer.label} is over.`))
      return
    }
    wire.send(SASL_AUTHENTICATE, version, { authBytes }, (response) => {
      if (response instanceof ProducerError) reply(response)
      else if (response.errorCode === NONE) {
        agreed = { ...agreement, sessionMs: response.sessionLifetimeMs, sessionStartMs }
        reply(response.authBytes)
      } else {
        const remedy = 'Check the credentials in the sasl option.'
        const { errorCode, errorMessage } = response
        reply(refusal(peer.label, 'the login', errorCode, errorMessage, remedy, { code: 'AUTHENTICATION_FAILED' }))
      }
    })
  }

  const finish = (fault: Error | null): void => {
    if (wire.state !== 'connecting') return
    if (fault === null) wire.agree(agreed)
    else if (fault instanceof ProducerError) wire.close(withDetails(fault, { broker: peer.label }))
    else {
      const message = `The login to ${peer.label} failed: ${messageOf(fault)}`
      wire.close(new ProducerError('AUTHENTICATION_FAILED', message, { broker: peer.label, cause: fault }))
    }
  }

  login.start(
    peer.address,
    (message, reply) => scheduler.handle(() => exchange(message, reply)),
    (fault) => scheduler.handle(() => finish(fault)),
  )
}
