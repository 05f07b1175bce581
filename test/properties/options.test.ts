import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { parseBrokers } from '../../lib/config/addresses.ts'
import { optionsFromProperties } from '../../lib/config/properties/index.ts'
import { everyView } from '../sasl/login.ts'

const SECRET = 'hunter2/Secret+=='
const PLAIN = 'sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required'
const OAUTH = 'org.apache.kafka.common.security.oauthbearer'

const unusedNames = (text: string) => optionsFromProperties(text).unused.map(({ name }) => name)

test("Confluent Cloud's Java file works as pasted, and what it has for others is named", () => {
  const text = `# Required connection configs for Kafka producer, consumer, and admin
bootstrap.servers=pkc-1.example.com:9092
security.protocol=SASL_SSL
${PLAIN} username='KEY' password='${SECRET}';
sasl.mechanism=PLAIN
client.dns.lookup=use_all_dns_ips
session.timeout.ms=45000
acks=all
basic.auth.user.info=SR:${SECRET}`
  const options = optionsFromProperties(text)
  const sasl = { mechanism: 'plain', username: 'KEY', password: SECRET }
  assert.equal({ ...options }, { brokers: 'pkc-1.example.com:9092', acks: 'all', tls: true, sasl })
  assert.equal(unusedNames(text), ['client.dns.lookup', 'session.timeout.ms', 'basic.auth.user.info'])
  assert.not.match(everyView(options.unused), SECRET)
})

test("librdkafka's names give the same login", () => {
  const text = `metadata.broker.list=h\nsecurity.protocol=sasl_plaintext\nsasl.mechanisms=SCRAM-SHA-512\nsasl.username=a\nsasl.password=${SECRET}`
  assert.equal(
    { ...optionsFromProperties(text) },
    { brokers: 'h', sasl: { mechanism: 'scram-sha-512', username: 'a', password: SECRET } },
  )
})

test("Event Hubs' connection string keeps its semicolons", () => {
  const password = `Endpoint=sb://demo.example.com/;SharedAccessKeyName=Root;SharedAccessKey=${SECRET}`
  const text = `security.protocol=SASL_SSL\r\n${PLAIN} \\\r\n  username="$ConnectionString" \\\r\n  password="${password}";\r\n`
  assert.equal(optionsFromProperties(text).sasl, { mechanism: 'plain', username: '$ConnectionString', password })
})

test("MSK's OAUTHBEARER file is IAM too", () => {
  const text = `security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\nsasl.jaas.config=${OAUTH}.OAuthBearerLoginModule required;
sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler`
  assert.is(optionsFromProperties(text).sasl?.mechanism, 'aws-msk-iam')
})

test('OIDC reads the same from Java and from librdkafka', () => {
  const common =
    'security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=https://localhost/t\n'
  const java = `sasl.login.callback.handler.class=${OAUTH}.OAuthBearerLoginCallbackHandler
sasl.jaas.config=${OAUTH}.OAuthBearerLoginModule required clientId='app' clientSecret='${SECRET}' scope='a b' \\
  extension_logicalCluster='lkc-1' extension_identityPoolId='pool-1';`
  const librdkafka = [
    'method=oidc',
    'client.id=app',
    `client.secret=${SECRET}`,
    'scope=a b',
    'extensions=logicalCluster=lkc-1, identityPoolId=pool-1',
  ]
  for (const text of [java, librdkafka.map((line) => `sasl.oauthbearer.${line}`).join('\n')]) {
    const { sasl, unused } = optionsFromProperties(common + text)
    assert.equal(sasl, {
      mechanism: 'oauthbearer',
      oidc: { tokenUrl: 'https://localhost/t', clientId: 'app', clientSecret: SECRET, scope: 'a b' },
      extensions: { logicalCluster: 'lkc-1', identityPoolId: 'pool-1' },
    })
    assert.equal(unused, [])
  }
})

test('a delegation token is marked, and a JAAS option that means nothing here is named', () => {
  const text =
    'security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-256\nsasl.jaas.config=ScramLoginModule required username=id password=mac tokenauth="true" debug=true;'
  assert.equal(optionsFromProperties(text).sasl, {
    mechanism: 'scram-sha-256',
    username: 'id',
    password: 'mac',
    tokenAuth: true,
  })
  assert.equal(unusedNames(text), ['sasl.jaas.config.debug'])
})

const TUNING: [string, object][] = [
  [
    'client.id="app"\ntransactional.id=t\ntransaction.timeout.ms=5000',
    { clientId: 'app', transactionalId: 't', transactionTimeoutMs: 5000 },
  ],
  ['request.required.acks=-1\nenable.idempotence=TRUE', { acks: 'all', idempotent: true }],
  ['acks=0\nallow.auto.create.topics=false\nlinger.ms=0', { acks: 0, autoCreateTopics: false, lingerMs: 0 }],
  ['compression.type=gzip\ncompression.gzip.level=9', { compression: { codec: 'gzip', level: 9 } }],
  ['compression.codec=gzip\ncompression.level=-1', { compression: 'gzip' }],
  [
    'batch.size=16384\nmax.request.size=2000000\nbuffer.memory=33554432',
    { batchBytes: 16384, maxRequestBytes: 2e6, maxRecordBytes: 2e6, maxBufferBytes: 2 ** 25 },
  ],
  ['compression.codec=gzip\ncompression.level=0', { compression: 'none' }],
  ['compression.codec=gzip\ncompression.level=12', { compression: { codec: 'gzip', level: 9 } }],
  ['compression.codec=zstd\ncompression.level=0', { compression: 'zstd' }],
  ['message.max.bytes=50000000', { maxRequestBytes: 5e7, maxRecordBytes: 5e7 }],
  [
    'queue.buffering.max.kbytes=65536\nqueue.buffering.max.ms=0.5\nmessage.timeout.ms=0',
    { maxBufferBytes: 2 ** 26, lingerMs: 1, deliveryTimeoutMs: Infinity },
  ],
  [
    'request.timeout.ms=60000\nconnections.max.idle.ms=1000\nmetadata.max.age.ms=2000',
    { requestTimeoutMs: 60000, maxIdleMs: 1000, metadataMaxAgeMs: 2000 },
  ],
  ['partitioner.ignore.keys=true\nenable.metrics.push=false', { partitioner: 'sticky', telemetry: false }],
  ['partitioner.ignore.keys=false\npartitioner.rack.aware=true\nclient.rack=a', { clientRack: 'a' }],
  ['compression.type=zstd\ncompression.zstd.level=-1', { compression: { codec: 'zstd', level: -1 } }],
  ['partitioner=consistent_random\nmax.in.flight=1', { partitioner: 'crc32', maxInFlight: 1 }],
  ['partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner', { partitioner: 'round-robin' }],
]

test('tuning properties of both clients become options, in the right units', () => {
  for (const [text, expected] of TUNING) {
    assert.equal({ ...optionsFromProperties(text) }, expected)
    assert.equal(unusedNames(text), [])
  }
})

test('as in Java, a rack alone places nothing, and rack awareness needs one', () => {
  assert.equal([{ ...optionsFromProperties('client.rack=a') }, unusedNames('client.rack=a')], [{}, ['client.rack']])
  assert.throws(() => optionsFromProperties('partitioner.rack.aware=true'), /needs client\.rack/)
})

test('a setting with no counterpart is named with its reason, and the last of two wins', () => {
  const options = optionsFromProperties(
    'acks=1\nretries=3\nbatch.size=0\nmax.in.flight=1000000\npartitioner.class=a.Mine\nclient.id=\nacks=0',
  )
  assert.equal({ ...options }, { acks: 0 })
  const reasons = options.unused.map(({ name, reason }) => `${name}: ${reason}`).join('\n')
  assert.match(
    reasons,
    /^acks: Line 7.*\nretries: .*deliveryTimeoutMs.*\nbatch.size.*\nmax.in.flight.*\n.*keys may land.*\nclient.id/,
  )
})

test("a file with librdkafka's names is warned that keys will move, until it names a partitioner", () => {
  const warnings = (text: string) => optionsFromProperties(text).warnings.join()
  assert.match(warnings('metadata.broker.list=h'), /^metadata\.broker\.list .*will move.*partitioner=consistent_random/)
  assert.is(warnings('metadata.broker.list=h\npartitioner=murmur2_random'), '')
  assert.is(warnings('bootstrap.servers=h\nmax.in.flight.requests.per.connection=1'), '')
})

test("a listener's name as the scheme leaves the protocol to security.protocol", () => {
  const text = 'bootstrap.servers=INTERNAL://h:1,NON-SSL://i:2'
  assert.is(optionsFromProperties(text).tls, undefined)
  assert.is(optionsFromProperties(`${text}\nsecurity.protocol=SSL`).tls, true)
  assert.equal(parseBrokers(optionsFromProperties(text).brokers), [
    { host: 'h', port: 1, impliesTls: false },
    { host: 'i', port: 2, impliesTls: false },
  ])
})

test('a secret on a line of its own is reported by line number', () => {
  assert.equal(unusedNames(`acks=1\n${SECRET}\nhunter\nAbCd==`), ['line 2', 'line 3', 'line 4'])
})

test("a scheme in the brokers' address stands for security.protocol", () => {
  const options = optionsFromProperties(`bootstrap.servers=SASL_SSL://h:9092\n${PLAIN} username=a password=b;`)
  assert.equal([options.tls, options.sasl?.mechanism], [true, 'plain'])
})

test('credentials that the protocol leaves out are named', () => {
  assert.equal(unusedNames('security.protocol=PLAINTEXT\nsasl.password=a\nssl.ca.location=b'), [
    'sasl.password',
    'ssl.ca.location',
  ])
})

test('a login given in code stands in for one that the file cannot describe', () => {
  const sasl = { mechanism: 'oauthbearer', token: () => 't' } as const
  const options = optionsFromProperties('security.protocol=SASL_SSL\nsasl.login.class=a.Mine', { sasl })
  assert.equal([{ ...options }, options.unused[0].name], [{ tls: true, sasl }, 'sasl.login.class'])
})

const SASL = 'security.protocol=SASL_SSL\n'
const REFUSALS: [string, string, RegExp][] = [
  ['credentials without a protocol', `sasl.password=${SECRET}`, /needs security\.protocol/],
  ['a misspelt protocol name', 'security.protocl=SSL', /Did you mean security\.protocol\?$/],
  ['a protocol name in the style of the environment', 'SECURITY_PROTOCOL=SSL', /Did you mean security\.protocol/],
  ['a prefixed protocol name', 'producer.security.protocol=SSL', /prefix/],
  ['an unknown protocol', 'security.protocol=TLS', /line 1.*one of PLAINTEXT, SSL/],
  ['a protocol that contradicts the address', 'bootstrap.servers=SSL://h\nsecurity.protocol=PLAINTEXT', /has no TLS/],
  [
    'a misspelt trust store',
    'security.protocol=SSL\nssl.truststore.locaton=a',
    /Did you mean ssl\.truststore\.location/,
  ],
  ['a TLS plug-in', 'security.protocol=SSL\nssl.engine.factory.class=a.Mine', /plug-in/],
  ['a password without a mechanism', `${SASL}sasl.username=a\nsasl.password=${SECRET}`, /no sasl\.mechanism/],
  ['a JAAS line broken without backslashes', `${SASL}${PLAIN}\nusername="a"\npassword="${SECRET}";`, /backslash/],
  ['a Java credential handler', `${SASL}sasl.mechanism=PLAIN\nsasl.login.callback.handler.class=a.Mine`, /Java class/],
  ['OAUTHBEARER without an endpoint', `${SASL}sasl.mechanism=OAUTHBEARER`, /token\.endpoint\.url/],
  ['a config provider', `${SASL}${PLAIN} username=a password="$\{file:/a:b}";`, /config providers/],
  ['a number with a unit', '\nlinger.ms=5ms', /linger\.ms \(line 2.*plain number/],
  ['a comment after a value', 'acks=all # safest', /line of its own/],
]

for (const [what, text, message] of REFUSALS) {
  test(`${what} is an error that says so and shows no secret`, () => {
    assert.throws(
      () => optionsFromProperties(text),
      (error) => error.code === 'INVALID_CONFIG' && message.test(error.message) && !everyView(error).includes(SECRET),
    )
  })
}

test('any mangling of a file gives options or INVALID_CONFIG', () => {
  const file = `${SASL}${PLAIN} username="a" password="b";\n${TUNING.map(([text]) => text).join('\n')}`
  const junk = fc.string({ unit: fc.constantFrom(...'\\\n"\'=;: u0/*$') })
  const property = fc.property(fc.nat(file.length), fc.nat(30), junk, (at, removed, inserted) => {
    try {
      assert.ok(Array.isArray(optionsFromProperties(file.slice(0, at) + inserted + file.slice(at + removed)).unused))
    } catch (error) {
      assert.is(error.code, 'INVALID_CONFIG', error.stack)
    }
  })
  fc.assert(property, { seed: 1, numRuns: 1000 })
})

test.run()
