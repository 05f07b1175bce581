import { invalidConfig } from '../../api/errors.ts'
import { environmentCredentials } from '../../sasl/aws-msk-iam.ts'
import type { OidcOptions, SaslOptions } from '../../sasl/index.ts'
import { parseJaas } from './jaas.ts'
import { badProperty, choice, type Sheet, unquoted } from './sheet.ts'
import type { Property } from './syntax.ts'
import { pemOf } from './tls.ts'

const BY_HAND = 'Pass { sasl } as the second argument of optionsFromProperties'

type MechanismName = 'plain' | 'scram-sha-256' | 'scram-sha-512' | 'oauthbearer' | 'aws-msk-iam'

const MECHANISMS: Record<string, MechanismName> = {
  PLAIN: 'plain',
  'SCRAM-SHA-256': 'scram-sha-256',
  'SCRAM-SHA-512': 'scram-sha-512',
  OAUTHBEARER: 'oauthbearer',
  AWS_MSK_IAM: 'aws-msk-iam',
}

/** The login modules that leave no doubt about the mechanism. */
const IMPLIED = new Map<string | undefined, MechanismName>([
  ['PlainLoginModule', 'plain'],
  ['OAuthBearerLoginModule', 'oauthbearer'],
  ['IAMLoginModule', 'aws-msk-iam'],
])

/** The options of the JAAS line that are still to be used, or none if there is no such line. */
type JaasOptions = Map<string, string>

/** The `sasl` option for a file that asks for SASL. A login that cannot be made as written is an error. */
export function readSasl(sheet: Sheet): SaslOptions {
  const jaasProperty = sheet.take('sasl.jaas.config')
  const login = jaasProperty && parseJaas(jaasProperty)
  const jaas: JaasOptions = login?.options ?? new Map()
  const mechanism = readMechanism(sheet, login?.className)
  const sasl =
    mechanism === 'aws-msk-iam'
      ? readIam(jaas)
      : mechanism === 'oauthbearer'
        ? readOAuth(sheet, jaas)
        : readPassword(sheet, jaas, mechanism)
  if (jaasProperty) {
    for (const name of jaas.keys()) {
      sheet.setAside({ ...jaasProperty, name: `sasl.jaas.config.${name}` }, 'The mechanism has no such option here.')
    }
  }
  return sasl
}

function readMechanism(sheet: Sheet, moduleName: string | undefined): MechanismName {
  const named = sheet.take('sasl.mechanism', 'sasl.mechanisms')
  if (named && unquoted(named).toUpperCase() === 'GSSAPI') {
    throw badProperty(named, `asks for Kerberos, which is not built in. ${BY_HAND}, with an authenticate function`)
  }
  let mechanism = named ? choice(named, MECHANISMS) : IMPLIED.get(moduleName)
  for (const name of ['sasl.login.callback.handler.class', 'sasl.client.callback.handler.class', 'sasl.login.class']) {
    const handler = sheet.take(name)
    if (!handler || /\.OAuthBearerLoginCallbackHandler$/.test(unquoted(handler))) continue
    if (!/\.IAM(Client|OAuthBearerLogin)CallbackHandler$/.test(unquoted(handler))) {
      throw badProperty(handler, `names a Java class that fetches credentials, and that cannot run here. ${BY_HAND}`)
    }
    // MSK takes the same signature under either mechanism, on the same port.
    mechanism = 'aws-msk-iam'
  }
  if (mechanism) return mechanism
  // Never guessed: PLAIN would show the broker a password that was meant for SCRAM.
  throw invalidConfig(
    `The properties ask for SASL but have no sasl.mechanism. Set it to one of ${Object.keys(MECHANISMS).join(', ')}.`,
  )
}

function take(jaas: JaasOptions, name: string): string | undefined {
  const value = jaas.get(name)
  jaas.delete(name)
  return value || undefined
}

function required(value: string | undefined, jaasName: string, propertyName: string): string {
  if (value !== undefined) return value
  throw invalidConfig(
    `The properties ask for SASL but give no ${jaasName}. Set ${propertyName}, or ${jaasName}="…" in sasl.jaas.config, where every line but the last must end in a backslash.`,
  )
}

function readPassword(sheet: Sheet, jaas: JaasOptions, mechanism: 'plain' | `scram-sha-${256 | 512}`): SaslOptions {
  const username = required(take(jaas, 'username') ?? sheet.take('sasl.username')?.value, 'username', 'sasl.username')
  const password = required(take(jaas, 'password') ?? sheet.take('sasl.password')?.value, 'password', 'sasl.password')
  if (mechanism !== 'plain' && take(jaas, 'tokenauth')?.toLowerCase() === 'true') {
    return { mechanism, username, password, tokenAuth: true }
  }
  return { mechanism, username, password }
}

function readIam(jaas: JaasOptions): SaslOptions {
  const identity = ['awsRoleArn', 'awsProfileName'].find((name) => jaas.has(name))
  if (identity === undefined) return { mechanism: 'aws-msk-iam', credentials: environmentCredentials }
  throw invalidConfig(
    `sasl.jaas.config sets ${identity}, which takes the AWS SDK, and other credentials would log in as someone else. ${BY_HAND}, with one of the SDK's providers as its credentials.`,
  )
}

function readOAuth(sheet: Sheet, jaas: JaasOptions): SaslOptions {
  const setting = (...names: string[]): Property | undefined =>
    sheet.take(...names.map((name) => `sasl.oauthbearer.${name}`))
  const url = setting('token.endpoint.url')
  if (!url) {
    throw invalidConfig(`OAUTHBEARER needs sasl.oauthbearer.token.endpoint.url. Or: ${BY_HAND}, with a token function.`)
  }
  if (!/^https?:\/\//i.test(unquoted(url))) throw badProperty(url, `must be an https or http URL. Or: ${BY_HAND}`)
  setting('method') // librdkafka's switch for what the endpoint already says
  const id = setting('client.id', 'client.credentials.client.id')?.value ?? take(jaas, 'clientId')
  const secret = setting('client.secret', 'client.credentials.client.secret')?.value ?? take(jaas, 'clientSecret')
  const oidc: OidcOptions = {
    tokenUrl: unquoted(url),
    clientId: required(id, 'clientId', 'sasl.oauthbearer.client.id'),
    clientSecret: required(secret, 'clientSecret', 'sasl.oauthbearer.client.secret'),
  }
  const scope = setting('scope')?.value ?? take(jaas, 'scope')
  if (scope !== undefined) oidc.scope = scope
  const authorities = sheet.take('https.ca.location', 'https.ca.pem')
  if (authorities && authorities.value !== 'probe') oidc.ca = pemOf(authorities, 'CERTIFICATE').join('')
  if ([...jaas.keys()].some((name) => name.startsWith('ssl.'))) {
    throw invalidConfig(`sasl.jaas.config has TLS settings for the token endpoint. ${BY_HAND}, with oidc.ca.`)
  }
  const extensions = readExtensions(setting('extensions'), jaas)
  return {
    mechanism: 'oauthbearer',
    oidc,
    ...(extensions.length > 0 && { extensions: Object.fromEntries(extensions) }),
  }
}

/** Java has `extension_name="value"` among the JAAS options; librdkafka has one list, `name=value,name=value`. */
function readExtensions(list: Property | undefined, jaas: JaasOptions): [string, string][] {
  const prefix = 'extension_'
  const extensions = [...jaas.keys()]
    .filter((name) => name.startsWith(prefix))
    .map((name): [string, string] => [name.slice(prefix.length), take(jaas, name) ?? ''])
  if (!list) return extensions
  for (const pair of unquoted(list).split(',')) {
    const equals = pair.indexOf('=')
    if (equals < 0) throw badProperty(list, 'must be name=value pairs with commas between them')
    extensions.push([pair.slice(0, equals).trim(), pair.slice(equals + 1).trim()])
  }
  return extensions
}
