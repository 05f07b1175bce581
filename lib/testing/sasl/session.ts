import { messageOf } from '../../api/errors.ts'
import type { ConnectionInfo } from '../requests.ts'
import type { World } from '../state/world.ts'
import { CODE } from '../wire/error-codes.ts'
import type { ApiName, ResponseBody } from '../wire/messages.ts'
import type { Mechanisms, SaslConversation, SaslLogin, SaslStep } from './mechanisms.ts'

const MIN_REAUTHENTICATION_GAP_MS = 1000
/** `sasl.server.max.receive.size`. */
const MAX_LOGIN_FRAME_BYTES = 524_288
const MAX_MESSAGE_CHARS = 1000

type Answer = ResponseBody<'SaslAuthenticate'>

/** One connection's login: what it may ask, and until when (KIP-368). */
export class SaslSession {
  /** The connection closes after the reply that says so. */
  hasFailed = false
  readonly #world: World
  readonly #mechanisms: Mechanisms
  readonly #connection: ConnectionInfo
  #isLoggedIn: boolean
  #hasVersions = false
  #mechanism: string | undefined
  #conversation: SaslConversation | undefined
  #expiresAtMs = Infinity
  #reauthenticatedAtMs = -Infinity

  constructor(world: World, mechanisms: Mechanisms, connection: ConnectionInfo) {
    this.#world = world
    this.#mechanisms = mechanisms
    this.#connection = connection
    this.#isLoggedIn = mechanisms.size === 0
  }

  get maxFrameBytes(): number {
    return this.#isLoggedIn ? Infinity : MAX_LOGIN_FRAME_BYTES
  }

  /** Why a broker would close the connection on reading this request, or `null`. */
  objectionTo(api: ApiName): string | null {
    if (this.#conversation) return api === 'SaslAuthenticate' ? null : `${api} in the middle of a login`
    if (api === 'SaslHandshake') return null
    if (!this.#isLoggedIn) return api === 'ApiVersions' && !this.#hasVersions ? null : `${api} before a login`
    return this.#world.environment.nowMs() >= this.#expiresAtMs ? `${api} after the session expired` : null
  }

  noteApiVersions(): void {
    this.#hasVersions = true
  }

  handshake(mechanism: string, injectedError: number): ResponseBody<'SaslHandshake'> {
    const now = this.#world.environment.nowMs()
    const isTooSoon = now - this.#reauthenticatedAtMs < MIN_REAUTHENTICATION_GAP_MS
    if (this.#isLoggedIn && (this.#expiresAtMs === Infinity || isTooSoon)) return { errorCode: CODE.ILLEGAL_SASL_STATE }
    const start = (this.#mechanism ?? mechanism) === mechanism ? this.#mechanisms.get(mechanism) : undefined
    const errorCode = injectedError || (start ? CODE.NONE : CODE.UNSUPPORTED_SASL_MECHANISM)
    this.hasFailed = errorCode !== CODE.NONE
    if (this.#isLoggedIn) this.#reauthenticatedAtMs = now
    this.#mechanism = mechanism
    this.#conversation = start?.({ broker: this.#connection.broker })
    return { errorCode, mechanisms: [...this.#mechanisms.keys()] }
  }

  authenticate(message: Buffer, injectedError: number, reply: (answer: Answer) => void): void {
    const conversation = this.#conversation
    if (!conversation || injectedError !== CODE.NONE) {
      reply(
        this.#fail(
          conversation ? 'Authentication failed' : 'No SaslHandshake came first',
          injectedError || CODE.ILLEGAL_SASL_STATE,
        ),
      )
      return
    }
    let step: SaslStep | Promise<SaslStep>
    try {
      step = conversation(message)
    } catch (thrown) {
      step = { error: messageOf(thrown) }
    }
    if (!('then' in step)) reply(this.#answer(step))
    else step.catch((thrown) => ({ error: messageOf(thrown) })).then((settled) => reply(this.#answer(settled)))
  }

  #fail(errorMessage: string, errorCode: number = CODE.SASL_AUTHENTICATION_FAILED): Answer {
    this.hasFailed = true
    return { errorCode, errorMessage: errorMessage.slice(0, MAX_MESSAGE_CHARS) }
  }

  #answer(step: SaslStep): Answer {
    if ('error' in step) return this.#fail(step.error)
    if ('challenge' in step) return { message: Buffer.from(step.challenge) }
    const previous = this.#connection.principal ?? step.principal
    if (previous !== step.principal) {
      return this.#fail(`Cannot change principals during re-authentication from ${previous} to ${step.principal}`)
    }
    const sessionLifetimeMs = this.#lifetimeOf(step)
    this.#connection.principal = step.principal
    this.#conversation = undefined
    this.#isLoggedIn = true
    this.#expiresAtMs =
      sessionLifetimeMs === 0n ? Infinity : this.#world.environment.nowMs() + Number(sessionLifetimeMs)
    return { message: Buffer.from(step.reply ?? []), sessionLifetimeMs }
  }

  #lifetimeOf({ lifetimeMs = Infinity }: SaslLogin): bigint {
    const limit = BigInt(this.#world.settings.sasl?.sessionLifetimeMs ?? 0)
    if (!(lifetimeMs < 2 ** 63)) return limit
    const own = BigInt(Math.max(1, Math.floor(lifetimeMs)))
    return limit === 0n || own < limit ? own : limit
  }
}
