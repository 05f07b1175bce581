import type { SaslContext, SaslOptions } from '../index.ts'
import { KafkaJSSASLAuthenticationError } from './errors.ts'
import type { Logger } from './logger.ts'
import type { AuthenticationProviderArgs, Mechanism, SASLOptions } from './types.ts'
import { loginName } from './wording.ts'

const LENGTH_BYTES = 4

/** kafkajs's `sasl` option as Millrace's. */
export function toSaslOptions(given: SASLOptions | Mechanism, logger: Logger): SaslOptions {
  const name = String(given.mechanism)
  if ('authenticationProvider' in given && given.authenticationProvider) {
    const ownLogger = logger.namespace(`SaslAuthenticator-${name.toUpperCase()}`)
    const authenticate = ({ host, port, exchange }: SaslContext): Promise<void> =>
      given
        .authenticationProvider({ host, port, logger: ownLogger, saslAuthenticate: framing(exchange) })
        .authenticate()
    return { mechanism: name, authenticate }
  }
  const sasl = { ...given, mechanism: name.toLowerCase() } as SASLOptions
  if (sasl.mechanism === 'oauthbearer') {
    if (!sasl.oauthBearerProvider)
      throw missing('SASL OAUTHBEARER: Missing OAuth bearer token provider', 'oauthBearerProvider')
    const token = async () => {
      const { value, extensions } = await sasl.oauthBearerProvider()
      return { token: value, extensions }
    }
    return { mechanism: 'oauthbearer', token }
  }
  if (sasl.mechanism === 'aws') {
    const required = ['authorizationIdentity', 'accessKeyId', 'secretAccessKey'] as const
    for (const field of required) if (!sasl[field]) throw missing(`SASL AWS-IAM: Missing ${field}`, field)
    const current = given as typeof sasl
    return inOneMessage(name, () => [...required.map((field) => current[field]), current.sessionToken ?? ''])
  }
  const { mechanism, username } = sasl
  if (!/^(plain|scram-sha-(256|512))$/.test(mechanism))
    throw missing(`SASL ${name.toUpperCase()} mechanism is not supported by the client`, 'authenticationProvider')
  if (!username || !sasl.password) {
    const subject = mechanism === 'plain' ? 'SASL Plain' : loginName(given)
    throw missing(`${subject}: Invalid username or password`, username ? 'password' : 'username')
  }
  // kafkajs reads the password at each login, and programs rotate it by assignment.
  const password = (): string => (given as typeof sasl).password
  if (sasl.mechanism === 'plain' && sasl.authorizationIdentity) {
    return inOneMessage(name, () => [sasl.authorizationIdentity as string, username, password()])
  }
  return { mechanism, username, password }
}

function missing(opening: string, field: string): KafkaJSSASLAuthenticationError {
  return new KafkaJSSASLAuthenticationError(`${opening}. Set sasl.${field}.`)
}

function inOneMessage(mechanism: string, fields: () => string[]): SaslOptions {
  return { mechanism, authenticate: async ({ exchange }) => void (await exchange(Buffer.from(fields().join('\0')))) }
}

/** A provider's messages carry their length, which Millrace's do not. */
function framing(exchange: SaslContext['exchange']): AuthenticationProviderArgs['saslAuthenticate'] {
  return async ({ request, response }) => {
    const framed = await request.encode()
    const length = Buffer.isBuffer(framed) && framed.length >= LENGTH_BYTES ? framed.readInt32BE() : -1
    if (length < 0 || length > framed.length - LENGTH_BYTES) {
      throw new Error('request.encode must give a Buffer that starts with the length of the rest, in four bytes.')
    }
    const reply = await exchange(framed.subarray(LENGTH_BYTES, LENGTH_BYTES + length))
    if (!response) return undefined
    const prefix = Buffer.alloc(LENGTH_BYTES)
    prefix.writeInt32BE(reply.length)
    return response.parse(await response.decode(Buffer.concat([prefix, reply])))
  }
}
