import { invalidConfig, type ProducerError } from '../api/errors.ts'
import { callProvider, isLoginFailure, type Mechanism, type Provider, quote, refused } from './mechanism.ts'
import { type OidcOptions, oidcTokens } from './oidc.ts'
import { redacting } from './redact.ts'
import { type Fields, isFields, isText, kindOf, refuseUnknown, requireProvider } from './validate.ts'

/** A bearer token: bare, or with extensions of its own that are added to those in the options. */
export type BearerToken = string | { token: string; extensions?: Record<string, string> }

/** OAUTHBEARER (RFC 7628), with tokens from a function or from an OIDC token endpoint. */
export type OAuthBearerOptions = {
  /** Chooses OAUTHBEARER. */
  mechanism: 'oauthbearer'
  /** Sent with the token, such as Confluent Cloud's `logicalCluster` and `identityPoolId`. */
  extensions?: Record<string, string>
} & (
  | {
      /** Gives a token for each new connection. */
      token: Provider<BearerToken>
      oidc?: undefined
    }
  | {
      /** The endpoint or file to get tokens from. */
      oidc: OidcOptions
      token?: undefined
    }
)

interface TokenSource {
  get(): Promise<unknown>
  /** Tells a source that keeps tokens that the broker has refused this one. */
  forget?(token: string): void
}

const SEPARATOR = '\x01'

export function oauthBearer(options: Fields): Mechanism {
  refuseUnknown('sasl', options, ['mechanism', 'token', 'oidc', 'extensions'])
  const source = tokenSource(options)
  const configured = readExtensions('sasl.extensions', options.extensions, invalidConfig)
  return {
    name: 'OAUTHBEARER',
    impliesTls: false,
    async authenticate({ exchange }) {
      const { token, extensions } = readToken(await source.get())
      const pairs = Object.entries({ ...configured, ...extensions }).map(([name, value]) => `${name}=${value}`)
      const message = ['n,,', `auth=Bearer ${token}`, ...pairs, '', ''].join(SEPARATOR)
      try {
        const objection = await redacting(exchange(Buffer.from(message)), [token])
        if (objection.length === 0) return
        // A reply that is not empty is a refusal. The broker waits for a lone separator and then fails the login;
        // whatever becomes of that, the objection is the cause.
        await exchange(Buffer.from(SEPARATOR)).catch(() => {})
        throw refused(
          `The broker refused the OAuth token: ${quote(objection.toString(), [token])}. Check its audience, scope and expiry.`,
        )
      } catch (error) {
        if (isLoginFailure(error)) source.forget?.(token)
        throw error
      }
    },
  }
}

function tokenSource({ token, oidc }: Fields): TokenSource {
  if ((token === undefined) === (oidc === undefined)) {
    throw invalidConfig("The 'oauthbearer' mechanism needs exactly one of sasl.token (a function) and sasl.oidc.")
  }
  if (oidc !== undefined) return oidcTokens(oidc)
  const provider = requireProvider('sasl.token', token, 'the current token')
  return { get: () => callProvider('sasl.token', provider) }
}

function readToken(given: unknown): { token: string; extensions: Record<string, string> } {
  // `value` is what providers written for kafkajs call it.
  const token = isFields(given) ? (given.token ?? given.value) : given
  if (!isText(token)) {
    throw refused(`The sasl.token function must give a string or { token }, but gave ${kindOf(given)}.`)
  }
  if (!/^[!-~]+$/.test(token)) {
    throw refused(
      "The OAuth token has a space, a line break or a character outside ASCII. Give the token alone, trimmed and without 'Bearer '.",
    )
  }
  return {
    token,
    extensions: isFields(given) ? readExtensions("The token's extensions", given.extensions, refused) : {},
  }
}

function readExtensions(
  what: string,
  given: unknown,
  fail: (message: string) => ProducerError,
): Record<string, string> {
  if (given === undefined) return {}
  if (!isFields(given) || given instanceof Map) throw fail(`${what} must be a plain object of strings.`)
  const extensions: Record<string, string> = {}
  for (const [name, value] of Object.entries(given)) {
    if (!/^[A-Za-z]+$/.test(name) || name === 'auth') {
      throw fail(`${what} has the name ${JSON.stringify(name)}, but names are ASCII letters only, and not 'auth'.`)
    }
    if (typeof value !== 'string' || !/^[ -~\t\r\n]+$/.test(value)) {
      throw fail(`${what} must have a non-empty string of printable ASCII for ${name}.`)
    }
    extensions[name] = value
  }
  return extensions
}
