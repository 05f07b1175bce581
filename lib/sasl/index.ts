import { invalidConfig } from '../api/errors.ts'
import { nearestName } from '../config/nearest-name.ts'
import { type AwsMskIamOptions, awsMskIam } from './aws-msk-iam.ts'
import { type CustomSaslOptions, custom } from './custom.ts'
import type { Mechanism } from './mechanism.ts'
import { type OAuthBearerOptions, oauthBearer } from './oauthbearer.ts'
import type { PasswordOptions } from './password.ts'
import { plain } from './plain.ts'
import { scram } from './scram.ts'
import { type Fields, requireFields, requireText } from './validate.ts'

export type { Assertion, AssertionSigning } from './assertion.ts'
export type { AwsCredentials } from './aws-msk-iam.ts'
export type { Mechanism, SaslContext } from './mechanism.ts'
export type { BearerToken } from './oauthbearer.ts'
export type { OidcOptions } from './oidc.ts'

/** How to log in to the brokers. */
export type SaslOptions = PasswordOptions | OAuthBearerOptions | AwsMskIamOptions | CustomSaslOptions

const BUILT_IN: Record<string, (options: Fields) => Mechanism> = {
  plain,
  'scram-sha-256': (options) => scram(256, options),
  'scram-sha-512': (options) => scram(512, options),
  oauthbearer: oauthBearer,
  'aws-msk-iam': awsMskIam,
}

/** Checks the `sasl` option and makes its mechanism. Throws `INVALID_CONFIG`. It contacts nothing. */
export function createMechanism(options: unknown): Mechanism {
  const fields = requireFields('sasl', options)
  const name = requireText('sasl.mechanism', fields.mechanism)
  if (fields.authenticate !== undefined) return custom(name, fields)
  // Kafka's own spellings, such as SCRAM-SHA-256 and AWS_MSK_IAM, work too.
  const key = name.toLowerCase().replaceAll('_', '-')
  if (Object.hasOwn(BUILT_IN, key)) return BUILT_IN[key](fields)
  const names = Object.keys(BUILT_IN)
  const nearest = nearestName(name, names)
  throw invalidConfig(
    `Unknown sasl.mechanism ${JSON.stringify(name)}. ${nearest ? `Did you mean '${nearest}'? ` : ''}Built in are ${names.join(', ')}; any other needs a sasl.authenticate function.`,
  )
}
