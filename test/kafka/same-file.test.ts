// One properties file and one broker, for Java's console producer and for `millrace produce`. Java is the judge: both
// must store their record, or neither.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import * as assert from 'uvu/assert'
import { optionsFromProperties } from '../../lib/index.ts'
import { inRoot } from '../../scripts/build/files.mjs'
import { cleanUp, failure, openProducer } from '../security/support.ts'
import {
  type KafkaCluster,
  kafkaJars,
  needs,
  program,
  readWithJava,
  scratchFolder,
  startKafka,
  tether,
} from '../support/kafka/index.ts'
import { QUICK_JVM } from '../support/kafka/jars.ts'
import { kerberosModules } from '../support/kerberos/install.ts'
import { REALM, startKdc } from '../support/kerberos/kdc.ts'
import { CLIENT_SECRET, startIdentityProvider } from '../support/logins/identity-provider.ts'
import { KEY_PASSWORD, makeStores, STORE_PASSWORD } from '../support/logins/stores.ts'

const test = needs('java', 'openssl', 'kdc')
const SECURITY = 'org.apache.kafka.common.security'
// biome-ignore lint/suspicious/noTemplateCurlyInString: it only looks like a config provider's reference
const ODD_PASSWORD = 'pa${a:b}ss'
const SECRETS = [STORE_PASSWORD, KEY_PASSWORD, CLIENT_SECRET, ODD_PASSWORD]

let folder: ReturnType<typeof scratchFolder>
let kafka: KafkaCluster
let kdc: Awaited<ReturnType<typeof startKdc>>
let provider: Awaited<ReturnType<typeof startIdentityProvider>>
let env: NodeJS.ProcessEnv
let topic: string
let runs = 0

/** In these lines `@` stands for the folder of stores. */
const inFolder = (text: string) => text.replaceAll('@/', `${folder.path}/`)
const keytabLogin = (name: string, file = name) =>
  `com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true keyTab="@/${file}.keytab" principal="${name}@${REALM}";`

test.before(async () => {
  folder = scratchFolder()
  kdc = await startKdc(folder.path, { 'kafka/localhost': {}, app: {}, brief: { life: '4s' } })
  provider = await startIdentityProvider(folder.path)
  env = { PATH: process.env.PATH, NODE_PATH: await kerberosModules(), ...kdc.variables }
  await makeStores(folder.path)
  const oauth = 'listener.name.sasl_plaintext-oauth.oauthbearer.sasl'
  const properties = {
    'ssl.keystore.type': 'PEM',
    'ssl.keystore.location': '@/broker-store.pem',
    'ssl.truststore.type': 'PEM',
    'ssl.truststore.location': '@/clients.pem',
    'listener.name.ssl-mutual.ssl.client.auth': 'required',
    'listener.name.ssl-rogue.ssl.keystore.location': '@/rogue-store.pem',
    'listener.name.sasl_ssl-password.sasl.enabled.mechanisms': 'PLAIN',
    'listener.name.sasl_ssl-password.plain.sasl.jaas.config': `${SECURITY}.plain.PlainLoginModule required user_app="${ODD_PASSWORD}" user_other="${STORE_PASSWORD}";`,
    'listener.name.sasl_plaintext-oauth.sasl.enabled.mechanisms': 'OAUTHBEARER',
    [`${oauth}.jaas.config`]: `${SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
    [`${oauth}.server.callback.handler.class`]: `${SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler`,
    'sasl.oauthbearer.jwks.endpoint.url': 'file:@/jwks.json',
    'sasl.oauthbearer.expected.audience': 'kafka',
    'sasl.oauthbearer.expected.issuer': 'provider',
    'sasl.kerberos.service.name': 'kafka',
    'listener.name.sasl_plaintext-kerberos.gssapi.sasl.jaas.config': keytabLogin('kafka/localhost', 'kafka'),
    'listener.name.sasl_plaintext-kerberos.gssapi.connections.max.reauth.ms': '1500',
  }
  kafka = await startKafka({
    listeners: [
      'SSL-ONEWAY',
      'SSL-MUTUAL',
      'SSL-ROGUE',
      'SASL_SSL-PASSWORD',
      'SASL_PLAINTEXT-OAUTH',
      'SASL_PLAINTEXT-KERBEROS',
    ],
    properties: Object.fromEntries(Object.entries(properties).map(([name, value]) => [name, inFolder(value)])),
    jvmFlags: javaFlags(),
  })
  topic = await kafka.createTopic()
})

test.after.each(cleanUp)

test.after(async () => {
  await Promise.all([kafka?.stop(), kdc?.stop(), provider?.close()])
  folder.remove()
})

function javaFlags(): string[] {
  return [
    ...QUICK_JVM,
    `-Djava.security.krb5.conf=${kdc.configPath}`,
    inFolder(`-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=${provider.url},file:@/jwks.json,file:@/token.jwt`),
    inFolder('-Dorg.apache.kafka.sasl.oauthbearer.allowed.files=@/assertion.key'),
  ]
}

async function run(command: string, args: string[], input = ''): Promise<string> {
  const child = tether(spawn(command, args, { env, cwd: inRoot('.'), timeout: 40_000, killSignal: 'SIGKILL' }))
  let output = ''
  for (const pipe of [child.stdout, child.stderr]) pipe.on('data', (chunk) => (output += chunk))
  child.stdin.on('error', () => {}).end(input)
  await once(child, 'close')
  return output
}

function textOf(listener: `${string}-${string}`, lines: string[]): string {
  const head = [`bootstrap.servers=${kafka.listener(listener)}`, `security.protocol=${listener.split('-')[0]}`]
  return inFolder([...head, ...lines].join('\n')).replace('TOKEN_URL', provider.url)
}

function fileOf(listener: `${string}-${string}`, lines: string[]): string {
  const path = join(folder.path, `${++runs}.properties`)
  writeFileSync(path, textOf(listener, lines))
  return path
}

const produce = (file: string, value: string) =>
  run(process.execPath, ['dist/cli.js', 'produce', '-F', file, '-t', topic], `${value}\n`)
const stored = async () => (await readWithJava(kafka.directBrokers, topic)).map(({ value }) => String(value))

/** `refusal` is what Millrace must say of a file that Java cannot use. */
function same(name: string, listener: `${string}-${string}`, lines: string[], refusal?: RegExp): void {
  test(`${refusal ? 'neither produces' : 'both produce'} with ${name}`, async () => {
    const file = fileOf(listener, lines)
    const tool = ['-cp', join(await kafkaJars(kafka.version), '*'), 'org.apache.kafka.tools.ConsoleProducer', '--sync']
    const flags = ['--bootstrap-server', kafka.listener(listener)[0], '--topic', topic, '--producer.config', file]
    const [java, own] = await Promise.all([
      run(program('java'), [...javaFlags(), ...tool, ...flags], `java ${runs}\n`),
      produce(file, `millrace ${runs}`),
    ])

    const values = await stored()
    assert.is(values.includes(`java ${runs}`), !refusal, `Java: ${java.slice(0, 3000)}`)
    assert.is(values.includes(`millrace ${runs}`), !refusal, own)
    if (refusal) assert.match(own, refusal, own)
    else assert.not.match(own, 'is not used', own)
    for (const secret of SECRETS) assert.not.match(own, secret)
    const asked = provider.requests.splice(0)
    for (const request of asked) assert.equal(request, asked[0])
  })
}

const trusting = (store: string) => [`ssl.truststore.location=@/${store}`, `ssl.truststore.password=${STORE_PASSWORD}`]
const holding = (store: string) => [`ssl.keystore.location=@/${store}`, `ssl.keystore.password=${STORE_PASSWORD}`]
const UNTRUSTED = /unknown authority/

same("keytool's stores", 'SSL-MUTUAL', [...trusting('root.p12'), ...holding('keytool.p12')])
same('JKS stores, and a key with its own password', 'SSL-MUTUAL', [
  ...trusting('root.jks'),
  ...holding('client.jks'),
  `ssl.key.password=${KEY_PASSWORD}`,
])
same('stores under the old ciphers', 'SSL-MUTUAL', [...trusting('root-old.p12'), ...holding('openssl-old.p12')])
same("a key store as Strimzi's operator exports it", 'SSL-MUTUAL', [
  ...trusting('root.p12'),
  ...holding('strimzi.p12'),
  'ssl.keystore.type=PKCS12',
])
same('an intermediate authority as the anchor', 'SSL-MUTUAL', [...trusting('issuing.p12'), ...holding('openssl.p12')])
same("the broker's own certificate as the anchor, and no password", 'SSL-ONEWAY', [
  'ssl.truststore.location=@/broker.jks',
])
same('a trust store named as the key store too', 'SSL-ONEWAY', [...trusting('root.jks'), ...holding('root.jks')])
same(
  "a broker signed by the clients' authority",
  'SSL-ROGUE',
  [...trusting('root.p12'), ...holding('openssl.p12')],
  UNTRUSTED,
)
same('a trust store of another authority', 'SSL-ONEWAY', trusting('clients.p12'), UNTRUSTED)
same('a store whose certificate is not marked as trusted', 'SSL-ONEWAY', trusting('unmarked.p12'), /marked as trusted/)
same(
  "a key's missing password",
  'SSL-MUTUAL',
  [...trusting('root.jks'), ...holding('client.jks')],
  /ssl\.key\.password/,
)

const plain = (name: string, password: string) => [
  ...trusting('root.p12'),
  'sasl.mechanism=PLAIN',
  `sasl.jaas.config=${SECURITY}.plain.PlainLoginModule required username="${name}" password="${password}";`,
]
same('a password that looks like a reference', 'SASL_SSL-PASSWORD', plain('app', ODD_PASSWORD))
same('a password from a config provider', 'SASL_SSL-PASSWORD', [
  ...plain('other', `\${file:@/secrets.properties:password}`),
  'config.providers=file',
  'config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider',
])

const oauth = (options: string, ...settings: string[]) => [
  'sasl.mechanism=OAUTHBEARER',
  `sasl.login.callback.handler.class=${SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler`,
  `sasl.jaas.config=${SECURITY}.oauthbearer.OAuthBearerLoginModule required ${options};`,
  ...settings.map((setting) => (setting.startsWith('sasl.') ? setting : `sasl.oauthbearer.${setting}`)),
]
const secret = `clientId="app" clientSecret="${CLIENT_SECRET}" scope="write"`
const endpoint = 'token.endpoint.url=TOKEN_URL'
const signing = ['private.key.file=@/assertion.key', 'claim.iss=app', 'claim.sub=app', 'claim.aud=provider'].map(
  (each) => `assertion.${each}`,
)
same(
  'a client secret that is percent-encoded',
  'SASL_PLAINTEXT-OAUTH',
  oauth(secret, endpoint, 'header.urlencode=true'),
)
same('a client secret that should have been', 'SASL_PLAINTEXT-OAUTH', oauth(secret, endpoint), /HTTP 401/)
same('a token in a file', 'SASL_PLAINTEXT-OAUTH', oauth('', 'token.endpoint.url=file:@/token.jwt'))
same(
  'the jwt-bearer grant',
  'SASL_PLAINTEXT-OAUTH',
  oauth('', endpoint, `jwt.retriever.class=${SECURITY}.oauthbearer.JwtBearerJwtRetriever`, ...signing),
)
same(
  'private_key_jwt',
  'SASL_PLAINTEXT-OAUTH',
  oauth('', endpoint, 'client.credentials.client.id=app', 'assertion.claim.jti.include=true', ...signing),
)

const kerberos = (login: string) => [
  'sasl.mechanism=GSSAPI',
  'sasl.kerberos.service.name=kafka',
  `sasl.jaas.config=${login}`,
]
const cacheLogin = (cache: string) =>
  `com.sun.security.auth.module.Krb5LoginModule required useTicketCache=true ticketCache="@/${cache}";`
same('a Kerberos keytab', 'SASL_PLAINTEXT-KERBEROS', kerberos(keytabLogin('app')))
same(
  "another principal's keytab",
  'SASL_PLAINTEXT-KERBEROS',
  kerberos(keytabLogin('app', 'brief')),
  /Check the keytab and the principal/,
)

test('a ticket from kinit logs in until it expires, while a keytab goes on through new tickets', async () => {
  const keytab = fileOf('SASL_PLAINTEXT-KERBEROS', [
    'sasl.mechanisms=GSSAPI',
    'sasl.kerberos.keytab=@/brief.keytab',
    'sasl.kerberos.principal=brief',
  ])
  const cache = fileOf('SASL_PLAINTEXT-KERBEROS', kerberos(cacheLogin('brief.cache')))
  kdc.kinit('brief', 'brief.cache')
  await produce(cache, 'in time')
  const tickets = () => kdc.log().match(/AS_REQ.*ISSUE.*brief@/g)?.length ?? 0
  const before = tickets()

  const flags = ['-F', keytab, '-t', await kafka.createTopic(), '--num-records', '90', '--throughput', '10', '--json']
  const report = await run(process.execPath, ['dist/cli.js', 'perf', ...flags])

  assert.match(report, /"exitCode": ?0/, report)
  assert.ok(tickets() >= before + 2, kdc.log())
  assert.match(await produce(cache, 'too late'), /Run kinit/)
  assert.equal(
    (await stored()).filter((value) => /^(in time|too late)/.test(value)),
    ['in time'],
  )
})

test("the manual's example logs in, and names the package if it is missing", async () => {
  const [, code] = /## Kerberos.*?```js\n(.*?)```/s.exec(readFileSync(inRoot('docs/security.md'), 'utf8')) ?? []
  const script = code.replace("'app.keytab'", inFolder("'@/app.keytab'")).replace("'orders'", `'${topic}'`)
  const brokers = `KAFKA_BROKERS=${kafka.listener('SASL_PLAINTEXT-KERBEROS')}`
  const command = [brokers, process.execPath, '--input-type=module', '-e', script]
  assert.is(await run('env', command), '')
  assert.ok((await stored()).includes('paid'))
  assert.match(await run('env', ['-u', 'NODE_PATH', ...command]), /npm install kerberos/)
})

test('a store that is rotated is used by the next connection of the same producer', async () => {
  copyFileSync(inFolder('@/clients.p12'), inFolder('@/rotating.p12'))
  const producer = openProducer(optionsFromProperties(textOf('SSL-ONEWAY', trusting('rotating.p12'))))
  await failure(producer.ping(), 'CONNECTION_FAILED', UNTRUSTED)
  copyFileSync(inFolder('@/root.p12'), inFolder('@/rotating.p12'))
  assert.type((await producer.send({ topic, value: 'rotated' })).offset, 'bigint')
})

test("the chain in a pfx option is not trusted beside the option's authorities", async () => {
  const [pfx, ca] = ['openssl.p12', 'root.pem'].map((file) => readFileSync(join(folder.path, file)))
  const ping = (listener: `${string}-${string}`) =>
    openProducer({ brokers: kafka.listener(listener), tls: { pfx, ca, passphrase: STORE_PASSWORD } }).ping()
  await ping('SSL-MUTUAL')
  await failure(ping('SSL-ROGUE'), 'CONNECTION_FAILED', UNTRUSTED)
})

test.run()
