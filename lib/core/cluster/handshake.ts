import type { Api, Throttled } from '../../../protocol/api/api.ts'
import {
  API_VERSIONS,
  type ApiVersionsRequest,
  type ApiVersionsResponse,
  FIRST_ADDRESSED_VERSION,
} from '../../../protocol/api/api-versions.ts'
import { METADATA } from '../../../protocol/api/metadata.ts'
import { SASL_AUTHENTICATE } from '../../../protocol/api/sasl-authenticate.ts'
import { SASL_HANDSHAKE } from '../../../protocol/api/sasl-handshake.ts'
import {
  ILLEGAL_SASL_STATE,
  NONE,
  REBOOTSTRAP_REQUIRED,
  UNSUPPORTED_SASL_MECHANISM,
  UNSUPPORTED_VERSION,
} from '../../../protocol/error-codes.ts'
import { type BrokerVersions, chooseVersion } from '../../../protocol/versions.ts'
import { messageOf, ProducerError, withDetails } from '../../api/errors.ts'
import { SOFTWARE } from '../../config/software.ts'
import type { Login } from '../../host.ts'
import type { Runtime } from '../runtime.ts'
import { brokerError, connectionFault, misroutedFault, type Node } from './node.ts'

/** Seeds that did not say that they require SASL. They are not asked twice, as some may hang up on the question. */
const askedAboutLogin = new WeakSet<Node>()

/** How a connection's first request begins. */
export interface Greeting {
  readonly version: number
  /** The broker that we mean to reach, which a later version can name (KIP-1242). */
  readonly expected?: ApiVersionsRequest['expected']
}

/** What holds for one connection once it is ready. */
export interface Agreement {
  readonly versions: BrokerVersions
  readonly apiVersionsVersion: number
  /** The broker has confirmed its cluster's id and its own. */
  readonly isVerified: boolean
  /** The cluster's `transaction.version` feature, or 0. */
  readonly transactionVersion: number
  /** 0 if the session never ends. */
  readonly sessionMs: number
  readonly sessionStartMs: number
}

/** The side of a connection that the handshake drives. */
interface Wire {
  readonly node: Node
  readonly state: string
  stage: string
  /** The broker has refused the login and will hang up. That must not displace the mechanism's account, which is on its way. */
  loginRefused: boolean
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
export function shakeHands(runtime: Runtime, wire: Wire, { version, expected }: Greeting): void {
  wire.stage = 'versions'
  wire.send(API_VERSIONS, version, { ...SOFTWARE, expected }, (response) => {
    if (response instanceof ProducerError) return
    if (response.errorCode === NONE) takeVersions(runtime, wire, version, response)
    else if (response.errorCode === REBOOTSTRAP_REQUIRED && expected !== undefined) {
      wire.close(misroutedFault(wire.node, `another broker than ${expected.nodeId} of cluster ${expected.clusterId}`))
    } else if (response.errorCode === UNSUPPORTED_VERSION && version > 0) {
      // From Kafka 2.4 the refusal lists what would work.
      shakeHands(runtime, wire, { version: chooseVersion(API_VERSIONS, response.versions, version - 1) ?? 0 })
    } else wire.close(brokerError(wire.node.label, 'to list its versions', response.errorCode))
  })
}

function takeVersions(runtime: Runtime, wire: Wire, apiVersionsVersion: number, response: ApiVersionsResponse): void {
  const { login } = runtime.host
  const { versions } = response
  const needed: Api<never, Throttled>[] = login === null ? [METADATA] : [METADATA, SASL_HANDSHAKE, SASL_AUTHENTICATE]
  const missing = needed.find((api) => chooseVersion(api, versions) === null)
  if (missing !== undefined) {
    wire.close(unsupported(wire.node, missing, "Millrace needs a broker's own listener, on Kafka 1.0 or later."))
    return
  }
  const transactionVersion = response.finalizedFeatures.get('transaction.version') ?? 0
  const isVerified = apiVersionsVersion >= FIRST_ADDRESSED_VERSION
  const agreement = { versions, apiVersionsVersion, isVerified, transactionVersion, sessionMs: 0, sessionStartMs: 0 }
  if (login !== null) offerMechanism(runtime, wire, login, agreement)
  else if (mayWantLogin(wire.node, versions)) askAboutLogin(wire, agreement)
  else wire.agree(agreement)
}

/** A listener that requires SASL shakes hands and then hangs up without a word, as a broker that is going down may. */
function mayWantLogin(node: Node, versions: BrokerVersions): boolean {
  const hasHungUp = node.id === null && node.hasHungUp
  return hasHungUp && !askedAboutLogin.has(node) && chooseVersion(SASL_HANDSHAKE, versions) !== null
}

/** Offered a mechanism that nobody has, a listener that requires SASL lists its own. Any other answer proves nothing. */
function askAboutLogin(wire: Wire, agreement: Agreement): void {
  const { node } = wire
  askedAboutLogin.add(node)
  wire.stage = 'login'
  wire.send(SASL_HANDSHAKE, SASL_HANDSHAKE.maxVersion, { mechanism: 'NONE' }, (response) => {
    if (response instanceof ProducerError) return
    if (response.errorCode !== UNSUPPORTED_SASL_MECHANISM || response.mechanisms.length === 0) {
      wire.agree(agreement)
      return
    }
    askedAboutLogin.delete(node)
    const message = `Broker ${node.label} requires SASL. Set the sasl option, with one of ${listOf(response.mechanisms)}.`
    wire.close(new ProducerError('AUTHENTICATION_FAILED', message, { broker: node.label }))
  })
}

function listOf(mechanisms: readonly string[]): string {
  return mechanisms.slice(0, 20).join(', ').slice(0, 400)
}

export function unsupported(node: Node, api: Api<never, Throttled>, remedy: string): ProducerError {
  const message = `Broker ${node.label} offers no version of ${api.name} that can be used. ${remedy}`
  return new ProducerError('UNSUPPORTED', message, { broker: node.label })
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
        : `It offers ${listOf(response.mechanisms)}: set sasl.mechanism to one of those.`
    const what = `the SASL mechanism ${login.mechanism}`
    wire.close(brokerError(wire.node.label, what, response.errorCode, null, remedy, { code: 'AUTHENTICATION_FAILED' }))
  })
}

function logIn({ scheduler }: Runtime, wire: Wire, login: Login, agreement: Agreement): void {
  const { node } = wire
  const version = chooseVersion(SASL_AUTHENTICATE, agreement.versions) as number
  let agreed = agreement
  /** Without the broker's words, which only the mechanism can clear of secrets. */
  let bareRefusal: ProducerError | null = null

  // A refusal goes back through the mechanism, which strips any secret that the broker echoes.
  const exchange = (authBytes: Uint8Array, reply: (result: Buffer | Error) => void): void => {
    const sessionStartMs = scheduler.nowMs
    if (wire.state !== 'connecting' || bareRefusal !== null) {
      reply(bareRefusal ?? connectionFault(node, `The login to ${node.label} is over.`))
      return
    }
    wire.send(SASL_AUTHENTICATE, version, { authBytes }, (response) => {
      if (response instanceof ProducerError) reply(response)
      else if (response.errorCode === NONE) {
        agreed = { ...agreement, sessionMs: response.sessionLifetimeMs, sessionStartMs }
        reply(response.authBytes)
      } else {
        // Amazon MSK limits how fast a broker takes new connections, and says so as a failed login.
        const retriable = /too many connects/i.test(response.errorMessage ?? '')
        const remedy = retriable ? 'It will be tried again.' : 'Check the credentials in the sasl option.'
        const details = { code: 'AUTHENTICATION_FAILED', ...(retriable && { retriable }) } as const
        const quoting = (words: string | null): ProducerError =>
          brokerError(node.label, 'the login', response.errorCode, words, remedy, details)
        bareRefusal = quoting(null)
        wire.loginRefused = true
        reply(quoting(response.errorMessage))
      }
    })
  }

  const finish = (thrown: Error | null): void => {
    if (wire.state !== 'connecting') return
    // A mechanism of the user's own may swallow the refusal.
    const fault = thrown ?? bareRefusal
    if (fault === null) wire.agree(agreed)
    else if (fault instanceof ProducerError) wire.close(withDetails(fault, { broker: node.label }))
    else {
      const message = `The login to ${node.label} failed: ${messageOf(fault)}`
      wire.close(new ProducerError('AUTHENTICATION_FAILED', message, { broker: node.label, cause: fault }))
    }
  }

  login.start(
    node.address,
    (message, reply) => scheduler.handle(() => exchange(message, reply)),
    (fault) => scheduler.handle(() => finish(fault)),
  )
}
