import { invalidConfig } from '../../api/errors.ts'
import { type Assertion, type AssertionSigning, encodeJwt, parseObject } from '../../sasl/assertion.ts'
import type { OidcOptions, SaslOptions } from '../../sasl/index.ts'
import { isExempt } from '../../sasl/proxy.ts'
import { isFields } from '../option-reader.ts'
import { pemOf } from './certificates.ts'
import { pemBlocks, readLocation } from './files.ts'
import { BY_HAND, type JaasOptions, required, takeOption } from './jaas.ts'
import { badProperty, choice, decimal, flag, Sheet, unquoted } from './sheet.ts'
import type { Property } from './syntax.ts'
import { readTls } from './tls.ts'

const PREFIX = 'sasl.oauthbearer.'
const GRANTS = { client_credentials: false, 'urn:ietf:params:oauth:grant-type:jwt-bearer': true }

function setting(sheet: Sheet, ...names: string[]): Property | undefined {
  return sheet.take(...names.map((name) => PREFIX + name))
}

/** `jaasLine` is where `sasl.jaas.config` stands. */
export function readOAuth(sheet: Sheet, jaas: JaasOptions, jaasLine: number): SaslOptions {
  const url = setting(sheet, 'token.endpoint.url')
  const source = url ? { oidc: readEndpoint(sheet, jaas, jaasLine, url) } : { token: readUnsecured(jaas) }
  const extensions = readExtensions(setting(sheet, 'extensions'), jaas)
  return {
    mechanism: 'oauthbearer',
    ...source,
    ...(extensions.length > 0 && { extensions: Object.fromEntries(extensions) }),
  }
}

function readEndpoint(sheet: Sheet, jaas: JaasOptions, jaasLine: number, url: Property): OidcOptions {
  const tokenUrl = unquoted(url)
  if (!/^(https?:\/\/|file:)/i.test(tokenUrl) || !URL.canParse(tokenUrl)) {
    throw badProperty(url, `must be an https, http or file URL. Or: ${BY_HAND}`)
  }
  setting(sheet, 'method') // librdkafka's switch for what the endpoint already says
  const retriever = setting(sheet, 'jwt.retriever.class')
  const kind =
    retriever && /\.oauthbearer\.(Default|File|ClientCredentials|JwtBearer)JwtRetriever$/.exec(retriever.value)
  if (/^file:/i.test(tokenUrl) && (kind || !retriever)) return { tokenUrl }

  const oidc: OidcOptions = { tokenUrl }
  const grant = setting(sheet, 'grant.type')
  const isBearer = grant ? choice(grant, GRANTS) : kind?.[1] === 'JwtBearer'
  const id = setting(sheet, 'client.id', 'client.credentials.client.id')?.value ?? takeOption(jaas, 'clientId')
  const secret =
    setting(sheet, 'client.secret', 'client.credentials.client.secret')?.value ?? takeOption(jaas, 'clientSecret')
  if (retriever && !kind) {
    if (secret === undefined) throw badProperty(retriever, `names a Java class, and that cannot run here. ${BY_HAND}`)
    sheet.setAside(retriever, "A Java class cannot run here, so the client's secret is used.")
  }
  // As in Java, an assertion goes before a secret if it has a file or an issuer.
  const assertionNames = sheet.left.flatMap(({ name, value }) =>
    name.startsWith(`${PREFIX}assertion.`) && value !== '' ? name : [],
  )
  const prefersAssertion = assertionNames.some((name) => /assertion\.(file|claim\.iss)$/.test(name))
  if (isBearer || prefersAssertion || (secret === undefined && assertionNames.length > 0)) {
    if (isBearer) oidc.grant = 'jwt-bearer'
    else if (id !== undefined) oidc.clientId = id
    oidc.assertion = readAssertion(sheet)
  } else {
    oidc.clientId = required(id, 'clientId', `${PREFIX}client.id`)
    oidc.clientSecret = required(secret, 'clientSecret', `${PREFIX}client.secret`)
  }
  const encoding = setting(sheet, 'header.urlencode')
  if (encoding && flag(encoding)) oidc.urlEncode = true
  const scope = setting(sheet, 'scope')?.value ?? takeOption(jaas, 'scope')
  if (scope !== undefined) oidc.scope = scope
  const authorities = sheet.take('https.ca.location', 'https.ca.pem')
  if (authorities && authorities.value !== 'probe') oidc.ca = pemOf(authorities, 'CERTIFICATE').join('')
  return { ...oidc, ...readEndpointTls(sheet, jaas, jaasLine), ...readProxy(sheet, new URL(tokenUrl)) }
}

function readAssertion(sheet: Sheet): Assertion {
  const part = (...names: string[]): Property | undefined => setting(sheet, ...names.map((name) => `assertion.${name}`))
  const file = part('file')
  if (file) {
    sheet.setAsideAll(/^sasl\.oauthbearer\.assertion\./, 'The assertion comes ready from its file.')
    return { file: unquoted(file) }
  }
  const key = part('private.key.file', 'private.key.pem')
  if (!key) throw invalidConfig(`The assertion needs ${PREFIX}assertion.private.key.file, or ${PREFIX}assertion.file.`)
  const signing: AssertionSigning = key.name.endsWith('.file')
    ? { privateKeyFile: unquoted(key) }
    : { privateKey: pemBlocks(key, key.value, 'PRIVATE KEY')[0] }
  const passphrase = part('private.key.passphrase')
  if (passphrase) signing.passphrase = passphrase.value
  const algorithm = part('algorithm')
  if (algorithm) signing.algorithm = choice(algorithm, { RS256: 'RS256', ES256: 'ES256' } as const)
  const lifetime = part('claim.exp.seconds')
  if (lifetime) signing.lifetimeSeconds = decimal(lifetime)
  const notBefore = part('claim.nbf.seconds')
  if (notBefore) signing.notBeforeSeconds = decimal(notBefore)
  const jti = part('claim.jti.include')
  signing.jti = jti !== undefined && flag(jti)
  const claims: Record<string, unknown> = {}
  for (const name of ['iss', 'sub', 'aud']) {
    const claim = part(`claim.${name}`)
    if (claim) claims[name] = unquoted(claim)
  }
  const template = part('template.file', 'jwt.template.file')
  if (!template) return { ...signing, claims }
  const { header, payload } = parseObject(readLocation(template).toString().trim())
  if (!isFields(header ?? payload) || !isFields(payload ?? header)) {
    throw badProperty(template, 'must name a JSON file with a "header" object, a "payload" object or both')
  }
  return { ...signing, header: { ...(header as object) }, claims: { ...claims, ...(payload as object) } }
}

/** Java takes the endpoint's TLS from the `ssl.` options of the JAAS line, and not from the brokers' properties. */
function readEndpointTls(sheet: Sheet, jaas: JaasOptions, line: number): Pick<OidcOptions, 'tls'> {
  const names = [...jaas.keys()].filter((name) => name.startsWith('ssl.'))
  const inner = new Sheet(names.map((name) => ({ name, value: takeOption(jaas, name) ?? '', line })))
  const tls = readTls(inner)
  inner.setAsideAll(/^/, 'The token endpoint has no such setting here.')
  for (const { name, reason } of inner.unused) {
    sheet.setAside({ name: `sasl.jaas.config.${name}`, value: '', line }, reason)
  }
  return tls === true ? {} : { tls }
}

/** Java has these as system properties. Here they may stand in the file. */
function readProxy(sheet: Sheet, url: URL): Pick<OidcOptions, 'proxy'> {
  const scheme = url.protocol.slice(0, -1)
  const named = (name: string): Property | undefined => sheet.take(name, name.toLowerCase())
  const host = named(`${scheme}.proxyHost`)
  if (!host) return {}
  const port = named(`${scheme}.proxyPort`)
  if (isExempt(url, named('http.nonProxyHosts')?.value ?? '')) return { proxy: false }
  return { proxy: `http://${unquoted(host)}:${port ? decimal(port) : scheme === 'https' ? 443 : 80}` }
}

/** The unsigned tokens that Java makes for development, which a broker accepts until it is given a validator. */
function readUnsecured(jaas: JaasOptions): () => string {
  const claims: Record<string, unknown> = {}
  for (const [name, value] of jaas) {
    const [, kind, claim] = /^unsecuredLogin(String|Number|List)Claim_(.+)$/.exec(name) ?? []
    if (kind === undefined) continue
    // A list starts with its own separator.
    claims[claim] = kind === 'List' ? value.slice(1).split(value[0]) : kind === 'Number' ? Number(value) : value
    jaas.delete(name)
  }
  if (Object.keys(claims).length === 0) {
    throw invalidConfig(`OAUTHBEARER needs ${PREFIX}token.endpoint.url. Or: ${BY_HAND}, with a token function.`)
  }
  const lifetimeSeconds = Number(takeOption(jaas, 'unsecuredLoginLifetimeSeconds') ?? 3600)
  return () => {
    const iat = Math.floor(Date.now() / 1000)
    return `${encodeJwt({ alg: 'none' }, { ...claims, iat, exp: iat + lifetimeSeconds })}.`
  }
}

/** Java has `extension_name="value"` among the JAAS options; librdkafka has one list, `name=value,name=value`. */
function readExtensions(list: Property | undefined, jaas: JaasOptions): [string, string][] {
  const extensions = [...jaas.keys()].flatMap((option): [string, string][] => {
    const name = /^(?:extension|unsecuredLoginExtension)_(.*)$/.exec(option)?.[1]
    return name === undefined ? [] : [[name, takeOption(jaas, option) ?? '']]
  })
  if (!list) return extensions
  for (const pair of unquoted(list).split(',')) {
    const equals = pair.indexOf('=')
    if (equals < 0) throw badProperty(list, 'must be name=value pairs with commas between them')
    extensions.push([pair.slice(0, equals).trim(), pair.slice(equals + 1).trim()])
  }
  return extensions
}
