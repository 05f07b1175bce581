// TLS and the connect function, on the embedded cluster. The certificates take the openssl command.
import { once } from 'node:events'
import { connect as connectTcp, type LookupFunction, Socket } from 'node:net'
import { connect as connectTls } from 'node:tls'
import * as assert from 'uvu/assert'
import { Producer, type ProducerOptions } from '../../lib/index.ts'
import type { ClusterOptions } from '../../lib/testing/index.ts'
import { atCleanUp, cleanUp, failure, newCertificates, openCluster, openProducer } from '../security/support.ts'
import { needs } from '../support/kafka/index.ts'
import type { Certificates } from '../support/kafka/security.ts'

const test = needs('openssl')
const RECORD = { topic: 'orders', value: 'paid' }

let pki: Certificates

type Address = { host: string; port: number }

function openTlsCluster(options: ClusterOptions = {}) {
  return openCluster({ ...options, tls: { cert: pki.brokerCert, key: pki.brokerKey, ...options.tls } })
}

function resolvingTo(...addresses: string[]): LookupFunction {
  const found = addresses.map((address) => ({ address, family: address.includes(':') ? 6 : 4 }))
  return (_name, _options, done) => setImmediate(done, null, found)
}

const portOf = (address: string): number => Number(address.split(':')[1])

test.before(async () => {
  pki = await newCertificates()
})
test.after.each(cleanUp)

test('an IP address is not sent as SNI, and is still checked against the certificate', async () => {
  const cluster = await openTlsCluster()
  await openProducer({ brokers: cluster.brokers, tls: { ca: pki.ca } }).send(RECORD)
  assert.is(cluster.connections()[0].servername, undefined)

  const checked: string[] = []
  const checkServerIdentity = (host: string) => void checked.push(host)
  await openProducer({ brokers: cluster.brokers, tls: { ca: pki.ca, checkServerIdentity } }).send(RECORD)
  assert.equal(checked, ['127.0.0.1'])
})

test('a certificate that does not list the host is refused', async () => {
  const { brokers } = await openTlsCluster()
  const tls = { ca: pki.ca, lookup: resolvingTo('127.0.0.1'), checkServerIdentity: undefined }
  const producer = openProducer({ brokers: `other.test:${portOf(brokers[0])}`, tls })
  await failure(producer.send(RECORD), 'CONNECTION_FAILED', /for another name/)
})

for (const rejectUnauthorized of [true, false]) {
  test(`each broker gets its own name as SNI, with verification ${rejectUnauthorized ? 'on' : 'off'}`, async () => {
    const cluster = await openTlsCluster({ brokers: 2, topics: { orders: 2 } })
    const ports = cluster.brokers.map(portOf)
    for (const id of [1, 2]) cluster.advertise(id, { host: `b${id}.test`, port: ports[id - 1] })
    const verification = rejectUnauthorized ? { ca: pki.ca, checkServerIdentity: () => undefined } : {}
    const tls = { ...verification, rejectUnauthorized, servername: undefined, lookup: resolvingTo('127.0.0.1') }
    const producer = openProducer({ brokers: `seed.test.:${ports[0]}`, tls })
    await Promise.all([0, 1].map((partition) => producer.send({ ...RECORD, partition })))
    const names = cluster.connections().map(({ broker, servername }) => `${broker} ${servername}`)
    assert.equal(names.sort(), ['1 b1.test', '1 seed.test', '2 b2.test'])
  })
}

test('a new connection presents the certificate that the tls function gives by then', async () => {
  const cluster = await openTlsCluster({ tls: { ca: pki.ca, requestCert: true } })
  let identity = { cert: pki.cert, key: pki.key }
  const producer = openProducer({ brokers: cluster.brokers, tls: () => ({ ca: pki.ca, ...identity }) })
  await producer.send(RECORD)
  identity = { cert: pki.brokerCert, key: pki.brokerKey }
  cluster.dropConnections()
  await producer.send(RECORD)
  const names = cluster.requests('Produce').map(({ connection }) => connection.clientCertificateName)
  assert.equal(names, ['client', 'broker'])
})

test('stalls of 200 ms at every step of TLS and the login do not stop a connection', async () => {
  const stall = () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200)
  const cluster = await openTlsCluster({ sasl: { users: { alice: 'secret' } } })
  cluster.onRequest(({ api }) => (/Sasl|ApiVersions/.test(api) ? stall() : undefined))
  const tls = { ca: pki.ca, checkServerIdentity: stall }
  const sasl = { mechanism: 'scram-sha-512', username: 'alice', password: 'secret' } as const
  await openProducer({ brokers: cluster.brokers, tls, sasl }).send(RECORD)
  assert.is(cluster.acceptedCount(), 1)
})

test('a TLS scheme turns TLS on, with verification, and a plain scheme does not', async () => {
  const [secure, plain] = [await openTlsCluster(), await openCluster()]
  await openProducer({ brokers: `PLAINTEXT://${plain.brokers[0]}` }).send(RECORD)
  await openProducer({ brokers: `SASL_SSL://${secure.brokers[0]}`, tls: { ca: pki.ca } }).send(RECORD)
  await failure(
    openProducer({ brokers: `SSL://${secure.brokers[0]}` }).ping(),
    'CONNECTION_FAILED',
    /unknown authority/,
  )
})

test('a TLS scheme never connects in plaintext, however it is given', async () => {
  const cluster = await openCluster()
  const brokers = `SASL_SSL://${cluster.brokers[0]}`
  const connect = ({ host, port }: Address) => connectTcp(port, host)
  for (const options of [{ brokers }, { brokers: () => brokers }, { brokers, connect }]) {
    await failure(openProducer(options).ping(), 'CONNECTION_FAILED', /TLS/)
  }
  assert.throws(() => new Producer({ brokers, tls: false }), /implies TLS/)
  assert.is(cluster.requestCount(), 0)
})

test("Nagle's algorithm is off on plain sockets, TLS sockets and those of a connect function", async () => {
  const [secure, plain] = [await openTlsCluster(), await openCluster()]
  const { setNoDelay } = Socket.prototype
  const undelayed = new Set<Socket>()
  Socket.prototype.setNoDelay = function (noDelay) {
    if (noDelay) undelayed.add(this)
    return setNoDelay.call(this, noDelay)
  }
  atCleanUp(() => Object.assign(Socket.prototype, { setNoDelay }))
  const connect = ({ host, port }: Address) => connectTcp(port, host)
  await openProducer({ brokers: secure.brokers, tls: { ca: pki.ca } }).send(RECORD)
  await openProducer({ brokers: plain.brokers }).send(RECORD)
  await openProducer({ brokers: plain.brokers, connect }).send(RECORD)
  const dialled = [...undelayed].map(({ remotePort }) => `127.0.0.1:${remotePort}`)
  const count = ([address]: readonly string[]) => dialled.filter((each) => each === address).length
  assert.equal([count(secure.brokers), count(plain.brokers)], [1, 2])
})

test("an idle connection to a name's second address does not hold the process", async () => {
  const cluster = await openTlsCluster()
  const port = portOf(cluster.brokers[0])
  cluster.advertise(1, { host: 'localhost', port })
  const heldSockets = () => process.getActiveResourcesInfo().filter((kind) => kind === 'TCPSocketWrap').length
  const tls = { ca: pki.ca, lookup: resolvingTo('::1', '127.0.0.1') }
  await openProducer({ brokers: `localhost:${port}`, tls }).send(RECORD)
  assert.is(heldSockets(), cluster.connections().length, "only the cluster's ends")
})

test('a connect function may hand over a paused socket', async () => {
  const cluster = await openCluster()
  const connect = async ({ host, port }: Address) => {
    const socket = connectTcp(port, host)
    await once(socket, 'connect')
    return socket.pause()
  }
  await openProducer({ brokers: cluster.brokers, connect, deliveryTimeoutMs: 20_000 }).send(RECORD)
  assert.equal(cluster.values('orders'), ['paid'])
})

test("a connect function's own mistakes are named", async () => {
  const [secure, plain] = [await openTlsCluster(), await openCluster()]
  const cases: [ProducerOptions, RegExp][] = [
    [{ brokers: plain.brokers, connect: () => undefined as never }, /must give a Duplex/],
    [{ brokers: plain.brokers, connect: (address) => connectTcp(address).setEncoding('utf8') }, /no encoding/],
    [{ brokers: secure.brokers, connect: (address) => connectTls(address) }, /unknown authority/],
  ]
  for (const [options, message] of cases) await failure(openProducer(options).ping(), 'CONNECTION_FAILED', message)
})

test('slips in the tls option are refused at construction, and named at once when a function gives them', async () => {
  const { brokers } = await openTlsCluster()
  const cases: [unknown, RegExp][] = [
    [{ ca: '/etc/kafka/ca.pem' }, /tls\.ca is not PEM.*not its path/],
    [{ caFile: 'ca.pem' }, /Unknown option tls\.caFile/],
    [{ rejectUnauthorised: false }, /Did you mean tls\.rejectUnauthorized/],
    [{ serverName: 'b' }, /Did you mean tls\.servername/],
    [{ cert: pki.cert }, /needs its private key/],
    [{ key: pki.key }, /needs its certificate/],
  ]
  for (const [tls, message] of cases) {
    assert.throws(() => new Producer({ brokers, tls: tls as never }), message)
    await failure(openProducer({ brokers, tls: () => tls as never }).ping(), 'CONNECTION_FAILED', message)
  }
  const forgetful = openProducer({ brokers, tls: () => undefined as never })
  await failure(forgetful.ping(), 'CONNECTION_FAILED', /must give an object/)
})

test("a key that is not the certificate's fails the first send", async () => {
  const { brokers } = await openTlsCluster()
  const producer = openProducer({ brokers, tls: { ca: pki.ca, cert: pki.cert, key: pki.brokerKey } })
  await failure(producer.send(RECORD), 'CONNECTION_FAILED', /tls option cannot be used.*mismatch/)
})

test.run()
