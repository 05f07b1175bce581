import { invalidConfig } from '../../api/errors.ts'
import type { SaslOptions } from '../../sasl/index.ts'
import { readIam } from './iam.ts'
import { BY_HAND, type JaasOptions, parseJaas, required, takeOption } from './jaas.ts'
import { readKerberos } from './kerberos.ts'
import { readOAuth } from './oauth.ts'
import { badProperty, choice, type Sheet, unquoted } from './sheet.ts'

type MechanismName = 'plain' | 'scram-sha-256' | 'scram-sha-512' | 'oauthbearer' | 'aws-msk-iam' | 'gssapi'

const MECHANISMS: Record<string, MechanismName> = {
  PLAIN: 'plain',
  'SCRAM-SHA-256': 'scram-sha-256',
  'SCRAM-SHA-512': 'scram-sha-512',
  OAUTHBEARER: 'oauthbearer',
  AWS_MSK_IAM: 'aws-msk-iam',
  GSSAPI: 'gssapi',
}

/** The login modules that leave no doubt about the mechanism. */
const IMPLIED = new Map<string | undefined, MechanismName>([
  ['PlainLoginModule', 'plain'],
  ['OAuthBearerLoginModule', 'oauthbearer'],
  ['IAMLoginModule', 'aws-msk-iam'],
  ['Krb5LoginModule', 'gssapi'],
])

/** The `sasl` option for a file that asks for SASL. A login that cannot be made as written is an error. */
export function readSasl(sheet: Sheet): SaslOptions {
  const jaasProperty = sheet.take('sasl.jaas.config')
  const login = jaasProperty && parseJaas(jaasProperty)
  const jaas: JaasOptions = login?.options ?? new Map()
  const mechanism = readMechanism(sheet, login?.className)
  let sasl: SaslOptions
  if (mechanism === 'aws-msk-iam') sasl = readIam(jaas)
  else if (mechanism === 'gssapi') sasl = readKerberos(sheet, jaas)
  else if (mechanism === 'oauthbearer') sasl = readOAuth(sheet, jaas, jaasProperty?.line ?? 0)
  else sasl = readPassword(sheet, jaas, mechanism)
  if (jaasProperty) {
    for (const name of jaas.keys()) {
      sheet.setAside({ ...jaasProperty, name: `sasl.jaas.config.${name}` }, 'The mechanism has no such option here.')
    }
  }
  return sasl
}

function readMechanism(sheet: Sheet, moduleName: string | undefined): MechanismName {
  const named = sheet.take('sasl.mechanism', 'sasl.mechanisms')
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
  // It is the default of both Java's client and librdkafka.
  if (moduleName === undefined && sheet.left.some(({ name }) => name.startsWith('sasl.kerberos.'))) return 'gssapi'
  // Never guessed: PLAIN would show the broker a password that was meant for SCRAM.
  throw invalidConfig(
    `The properties ask for SASL but have no sasl.mechanism. Set it to one of ${Object.keys(MECHANISMS).join(', ')}.`,
  )
}

function readPassword(sheet: Sheet, jaas: JaasOptions, mechanism: 'plain' | `scram-sha-${256 | 512}`): SaslOptions {
  const username = required(
    takeOption(jaas, 'username') ?? sheet.take('sasl.username')?.value,
    'username',
    'sasl.username',
  )
  const password = required(
    takeOption(jaas, 'password') ?? sheet.take('sasl.password')?.value,
    'password',
    'sasl.password',
  )
  if (mechanism !== 'plain' && takeOption(jaas, 'tokenauth')?.toLowerCase() === 'true') {
    return { mechanism, username, password, tokenAuth: true }
  }
  return { mechanism, username, password }
}
