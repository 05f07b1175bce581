import { once } from 'node:events'
import { type AddressInfo, connect as connectTcp, createServer } from 'node:net'
import { Duplex } from 'node:stream'
import { connect as connectTls } from 'node:tls'
import * as assert from 'uvu/assert'
import { optionsFromProperties, type ProducerOptions, type SaslOptions } from '../../lib/index.ts'
import {
  atCleanUp,
  cleanUp,
  failure,
  newCertificates,
  openProducer,
  openTokenEndpoint,
  watchedProducer,
} from '../security/support.ts'
import {
  freePort,
  type KafkaCluster,
  kafkaAtLeast,
  needs,
  readWithJava,
  SECURE,
  startKafka,
  unsignedToken,
} from '../support/kafka/index.ts'

const test = needs('java', 'openssl')
const SESSION_MS = 2000
const PLAIN = { mechanism: 'plain', ...SECURE.user } as const
const MECHANISMS = /(?=.*PLAIN)(?=.*SCRAM-SHA-256)(?=.*SCRAM-SHA-512)(?=.*OAUTHBEARER)/

let kafka: KafkaCluster
let topic: string

type Listener = Parameters<KafkaCluster['listener']>[0]

function on(listener: Listener, options: Partial<ProducerOptions> = {}): ProducerOptions {
  return { brokers: kafka.listener(listener), ...options }
}

const trust = () => ({ ca: kafka.certificates.ca })
const identity = () => ({ ...trust(), cert: kafka.certificates.cert, key: kafka.certificates.key })
const send = (options: ProducerOptions) => openProducer(options).send({ topic, value: 'paid' })

async function assertStores(options: ProducerOptions): Promise<void> {
  assert.type((await send(options)).offset, 'bigint')
}

function registerLogins(): void {
  for (const mechanism of ['plain', 'scram-sha-256', 'scram-sha-512'] as const) {
    test(`${mechanism} logs in, with TLS and without`, async () => {
      const sasl = { mechanism, ...SECURE.user }
      await assertStores(on('SASL_PLAINTEXT', { sasl }))
      await assertStores(on('SASL_SSL', { sasl, tls: trust() }))
    })

    test(`a wrong ${mechanism} password fails the first send, and is shown nowhere`, async () => {
      const sasl = { mechanism, username: 'alice', password: 'not-the-password' }
      const { producer, shown } = watchedProducer(on('SASL_PLAINTEXT', { sasl }))
      const error = await failure(producer.send({ topic, value: 'paid' }), 'AUTHENTICATION_FAILED', /credentials/)
      assert.equal([error.outcome, error.retriable], ['not-written', false])
      assert.not.match(shown(error), sasl.password)
    })
  }

  test('SCRAM takes a name and a password with commas, equals signs and accents', async () => {
    for (const mechanism of ['scram-sha-256', 'scram-sha-512'] as const) {
      await assertStores(on('SASL_PLAINTEXT', { sasl: { mechanism, ...SECURE.awkwardUser } }))
    }
  })

  test('OAUTHBEARER logs in with a token from a function, and extensions', async () => {
    const token = async () => unsignedToken('alice')
    const sasl: SaslOptions = { mechanism: 'oauthbearer', token, extensions: { logicalCluster: 'lkc-1' } }
    await assertStores(on('SASL_SSL', { sasl, tls: trust() }))
  })

  test('OAUTHBEARER logs in with a token from an HTTPS endpoint, and shows neither it nor the secret', async () => {
    const { oidc, tokens } = await openTokenEndpoint('oidc-secret', () => unsignedToken('app'), kafka.certificates)
    const { producer, shown } = watchedProducer(
      on('SASL_SSL', { sasl: { mechanism: 'oauthbearer', oidc }, tls: trust() }),
    )
    await producer.send({ topic, value: 'paid' })
    assert.is(tokens.length, 1)
    for (const secret of [tokens[0], oidc.clientSecret]) assert.not.match(shown(), secret)
  })

  test('a client secret that the token endpoint refuses fails the first send', async () => {
    const { oidc } = await openTokenEndpoint('oidc-secret', () => unsignedToken('app'))
    const sasl: SaslOptions = { mechanism: 'oauthbearer', oidc: { ...oidc, clientSecret: 'stale' } }
    await failure(send(on('SASL_PLAINTEXT', { sasl })), 'AUTHENTICATION_FAILED', /HTTP 401: invalid_client/)
  })

  test("an expired token fails the first send with the broker's objection", async () => {
    const token = unsignedToken('alice', -60_000)
    const { producer, shown } = watchedProducer(
      on('SASL_PLAINTEXT', { sasl: { mechanism: 'oauthbearer', token: () => token } }),
    )
    const error = await failure(producer.send({ topic, value: 'paid' }), 'AUTHENTICATION_FAILED', /invalid_token/)
    assert.not.match(shown(error), token)
  })

  test("a mechanism of the user's own logs in", async () => {
    const sasl: SaslOptions = {
      mechanism: 'PLAIN',
      async authenticate({ exchange }) {
        await exchange(Buffer.from(`\0${SECURE.user.username}\0${SECURE.user.password}`))
      },
    }
    await assertStores(on('SASL_PLAINTEXT', { sasl }))
  })

  test('a properties file with a JAAS line and PEM authorities logs in', async () => {
    await assertStores(
      optionsFromProperties(`bootstrap.servers=${kafka.listener('SASL_SSL')}
security.protocol=SASL_SSL
sasl.mechanism=SCRAM-SHA-512
sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\
  username="${SECURE.awkwardUser.username}" password="${SECURE.awkwardUser.password}";
ssl.truststore.type=PEM
ssl.truststore.certificates=${kafka.certificates.ca.replaceAll('\n', ' \\\n')}`),
    )
  })
}

function registerTransports(): void {
  test('mutual TLS works in 1.2 and 1.3, from options and from a function, and shows no key', async () => {
    await assertStores(on('SSL', { tls: { ...identity(), maxVersion: 'TLSv1.2' } }))
    const { producer, shown } = watchedProducer(
      on('SSL', { tls: async () => ({ ...identity(), minVersion: 'TLSv1.3' }) }),
    )
    await producer.send({ topic, value: 'paid' })
    assert.not.match(shown(), kafka.certificates.key.split('\n')[1])
  })

  test('a connect function can do its own TLS through a tunnel', async () => {
    const [, port] = kafka.listener('SSL')[0].split(':')
    const tunnel = createServer((near) => {
      const far = connectTcp(Number(port), '127.0.0.1')
      near.pipe(far).pipe(near)
      near.on('error', () => {}).on('close', () => far.destroy())
      far.on('error', () => near.destroy())
    })
    await once(tunnel.listen(0, '127.0.0.1'), 'listening')
    atCleanUp(() => new Promise((resolve) => tunnel.close(resolve)))
    const connect = async ({ host }: { host: string }) => {
      const socket = connectTcp((tunnel.address() as AddressInfo).port, '127.0.0.1')
      await once(socket, 'connect')
      return connectTls({ socket, host, ...identity() })
    }
    await assertStores(on('SSL', { connect }))
  })

  test('a connect function can give a stream that is no socket', async () => {
    const connect = ({ host, port }: { host: string; port: number }) => {
      const socket = connectTcp(port, host)
      return Duplex.from({ readable: socket, writable: socket }).on('close', () => socket.destroy())
    }
    await assertStores(on('SASL_PLAINTEXT', { sasl: PLAIN, connect }))
  })

  test('under steady load, sessions end without a record failing, repeating or changing place', async () => {
    const own = await kafka.createTopic({ partitions: 2 })
    const logins: SaslOptions[] = [
      { mechanism: 'scram-sha-512', ...SECURE.user },
      // Kafka would refuse a change of principal on a connection that logs in again.
      { mechanism: 'oauthbearer', token: () => unsignedToken(`role-${Math.random()}`) },
    ]
    const counts = await Promise.all(
      logins.map(async (sasl, partition) => {
        const producer = openProducer(on('SASL_SSL', { sasl, tls: trust() }))
        let [connects, count] = [0, 0]
        producer.on('connect', () => connects++)
        const window: Promise<unknown>[] = []
        while (connects < 5) {
          window.push(producer.send({ topic: own, partition, value: String(count++) }))
          if (window.length >= 20) await window.shift()
        }
        await producer.flush()
        return count
      }),
    )
    const stored = await readWithJava(kafka.directBrokers, own)
    counts.forEach((count, partition) => {
      const values = stored.filter((record) => record.partition === partition).map(({ value }) => Number(value))
      assert.is(values.length, count)
      assert.ok(values.every((value, index) => value === index))
    })
  })

  test('a topic that an ACL denies fails at once, and the others carry on', async () => {
    const producer = openProducer(on('SASL_PLAINTEXT', { sasl: PLAIN }))
    const denied = producer.send({ topic: SECURE.deniedTopic, value: 'paid' })
    const allowed = producer.send({ topic, value: 'paid' })
    const error = await failure(denied, 'AUTHORIZATION_FAILED', /denied/)
    assert.equal([error.kafkaCode, error.outcome], ['TOPIC_AUTHORIZATION_FAILED', 'not-written'])
    assert.type((await allowed).offset, 'bigint')
  })

  test('a client over its quota is told so, and loses nothing though its session ends in the pause', async () => {
    const own = await kafka.createTopic()
    const producer = openProducer(on('SASL_PLAINTEXT', { sasl: PLAIN, clientId: SECURE.throttledClientId }))
    let throttledMs = 0
    producer.on('throttle', ({ throttleTimeMs }) => {
      throttledMs += throttleTimeMs
    })
    // Kafka averages over ten seconds, so this is three seconds' worth too much.
    const first = await producer.send({ topic: own, value: Buffer.alloc(130_000) })
    const second = await producer.send({ topic: own, value: 'paid' })
    assert.equal([first.offset, second.offset], [0n, 1n])
    assert.ok(throttledMs > SESSION_MS, `throttled for ${throttledMs} ms`)
    assert.is(producer.stats().retries, 0)
  })
}

/** With the default deadline of two minutes, any code but DELIVERY_TIMEOUT shows that the error did not wait for it. */
function registerMistakes(): void {
  test('plaintext to a TLS port fails the first send', async () => {
    await failure(send(on('SSL')), 'CONNECTION_FAILED', /TLS/)
  })

  test('TLS to a plaintext port is named by ping, and by a record that runs out of time', async () => {
    const producer = openProducer(on('PLAINTEXT', { tls: trust(), deliveryTimeoutMs: 500 }))
    await failure(producer.ping(), 'CONNECTION_FAILED', /does not use TLS/)
    await failure(producer.send({ topic, value: 'paid' }), 'DELIVERY_TIMEOUT', /does not use TLS/)
  })

  test('no SASL where it is needed fails the first send, and lists the mechanisms', async () => {
    const error = await failure(send(on('SASL_PLAINTEXT')), 'AUTHENTICATION_FAILED', /requires SASL/)
    assert.match(error.message, MECHANISMS)
    await failure(openProducer(on('SASL_SSL', { tls: trust() })).ping(), 'CONNECTION_FAILED', /requires SASL/)
  })

  test('SASL where there is none fails the first send', async () => {
    await failure(send(on('PLAINTEXT', { sasl: PLAIN })), 'AUTHENTICATION_FAILED', /does not use SASL/)
  })

  test('a mechanism that the broker does not offer fails the first send, and lists those it does', async () => {
    const credentials = () => ({ accessKeyId: 'MADE_UP', secretAccessKey: 'made-up-secret' })
    const sasl: SaslOptions = { mechanism: 'aws-msk-iam', region: 'eu-west-1', credentials }
    await failure(send(on('SASL_SSL', { sasl, tls: trust() })), 'AUTHENTICATION_FAILED', MECHANISMS)
  })

  test('an unknown authority fails the first send', async () => {
    await failure(send(on('SASL_SSL', { sasl: PLAIN, tls: true })), 'CONNECTION_FAILED', /unknown authority.*tls\.ca/)
  })

  test('a certificate for another name fails the first send', async () => {
    const tls = { ...trust(), servername: 'other.test' }
    await failure(send(on('SASL_SSL', { sasl: PLAIN, tls })), 'CONNECTION_FAILED', /for another name/)
  })

  for (const maxVersion of ['TLSv1.2', 'TLSv1.3'] as const) {
    test(`a missing or untrusted client certificate fails the first send in ${maxVersion}`, async () => {
      const { cert, key } = await newCertificates()
      for (const tls of [trust(), { ...trust(), cert, key }]) {
        await failure(send(on('SSL', { tls: { ...tls, maxVersion } })), 'CONNECTION_FAILED', /client certificate/)
      }
    })
  }

  test('an advertised address that cannot be reached is named, with the setting to mend', async () => {
    const producer = openProducer(on('PLAINTEXT', { deliveryTimeoutMs: 1000 }))
    const message = new RegExp(`gave ${kafka.brokers[0]} as the address.*advertised\\.listeners`)
    await failure(producer.ping({ topics: [topic] }), 'CONNECTION_FAILED', message)
    await failure(producer.send({ topic, value: 'paid' }), 'DELIVERY_TIMEOUT', message)
  })
}

if (kafkaAtLeast('3.9')) {
  test.before(async () => {
    // The plain listener advertises a port on which nothing listens.
    const properties = { 'connections.max.reauth.ms': SESSION_MS }
    kafka = await startKafka({ secure: true, properties, advertisedPort: () => freePort() })
    topic = await kafka.createTopic()
  })
  test.after.each(cleanUp)
  test.after(() => kafka?.stop())
  registerLogins()
  registerTransports()
  registerMistakes()
}
test.run()
