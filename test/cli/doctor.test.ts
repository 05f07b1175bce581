import dns from 'node:dns/promises'
import { once } from 'node:events'
import { type AddressInfo, createServer, type Socket } from 'node:net'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Step } from '../../lib/cli/doctor/checklist.ts'
import { makeCertificates, needs } from '../support/kafka/index.ts'
import { closedAddress, millrace, newFolder, withCluster } from './support.ts'

const USERS = { sasl: { users: { ann: 'right' }, mechanisms: ['PLAIN', 'SCRAM-SHA-256'] } }
const set = (...properties: string[]) => properties.flatMap((property) => ['-X', property])
const login = (mechanism: string, password: string) =>
  set(
    'security.protocol=SASL_PLAINTEXT',
    `sasl.mechanism=${mechanism}`,
    'sasl.username=ann',
    `sasl.password=${password}`,
  )
const toAddress = (text: string) => ({ host: '127.0.0.1', port: Number(text.split(':')[1]) })

async function doctor(...args: string[]): Promise<{ exitCode: number; steps: Step[]; remedy: string }> {
  const { stdout, exitCode } = await millrace(['doctor', '--json', ...args])
  return { ...JSON.parse(stdout), exitCode }
}

async function expectFinding(args: string[], subject: RegExp, step: Step['step'], remedy: RegExp) {
  const found = await doctor(...args)
  const failed = found.steps.filter(({ status }) => status === 'fail')
  assert.equal([found.exitCode, failed], [1, found.steps.slice(-1)])
  assert.match(failed[0].subject, subject)
  assert.is(failed[0].step, step)
  assert.match(found.remedy, remedy)
}

async function withServer(serve: (socket: Socket) => void, work: (b: string[]) => Promise<void>) {
  const server = createServer((socket) => serve(socket.on('error', () => {}).resume())).listen(0, '127.0.0.1')
  await once(server, 'listening')
  await work(['-b', `127.0.0.1:${(server.address() as AddressInfo).port}`]).finally(() => once(server.close(), 'close'))
}

test('a sound cluster passes at the seed, at each broker and for the topic', () =>
  withCluster({ brokers: 3, topics: { t: 6 }, ...USERS }, async (cluster) => {
    const args = ['doctor', '-b', cluster.brokers[0], '-t', 't', ...login('SCRAM-SHA-256', 'right')]
    const { stdout, exitCode } = await millrace(args)
    assert.is(stdout.match(/ok +login +SCRAM-SHA-256/g)?.length, 3)
    assert.match(stdout, '6 partitions: 2 on broker 1, 2 on broker 2, 2 on broker 3')
    assert.equal([exitCode, cluster.protocolErrors], [0, []])
  }))

test('a closed port is found at TCP', async () => {
  await expectFinding(['-b', await closedAddress()], /Seed/, 'TCP', /Nothing listens on port/)
})

test('a server that is not Kafka is found at the versions', () =>
  withServer(
    (socket) => socket.end('HTTP/1.1 400 Bad Request\r\n\r\n'),
    (b) => expectFinding(b, /Seed/, 'versions', /does not answer as Kafka does/),
  ))

test('a server that says nothing runs out of time', () =>
  withServer(
    () => {},
    async (b) => assert.match((await doctor(...b, '--timeout-ms', '300')).steps.at(-1)?.detail ?? '', 'within 300 ms'),
  ))

test('an advertised port that is closed is blamed on advertised.listeners', () =>
  withCluster({ brokers: 2 }, async (cluster) => {
    cluster.advertise(2, toAddress(await closedAddress()))
    await expectFinding(['-b', cluster.brokers[0]], /Broker 2/, 'TCP', /set its advertised.listeners/)
  }))

test("an advertised name that does not resolve is recognised as a container's", () =>
  withCluster({}, async (cluster, b) => {
    cluster.advertise(1, { host: 'kafka', port: 9092 })
    const { lookup } = dns
    dns.lookup = () => Promise.reject(new Error('getaddrinfo ENOTFOUND kafka'))
    try {
      await expectFinding(b, /Broker 1/, 'DNS', /inside Docker.*\n.*advertised.listeners/)
    } finally {
      dns.lookup = lookup
    }
  }))

test('an advertised address or a seed that leads to another cluster is found', () =>
  withCluster({ clusterId: 'other' }, (other) =>
    withCluster({}, async (cluster, b) => {
      await expectFinding(['-b', `${cluster.brokers},${other.brokers}`], /Seed/, 'cluster', /different clusters/)
      cluster.advertise(1, toAddress(other.brokers[0]))
      await expectFinding(b, /Broker 1/, 'cluster', /advertised.listeners/)
    }),
  ))

test('two brokers that advertise one address are found', () =>
  withCluster({ brokers: 2 }, async (cluster) => {
    cluster.advertise(2, toAddress(cluster.brokers[0]))
    await expectFinding(['-b', cluster.brokers[0]], /Broker 1/, 'cluster', /its own host or port/)
  }))

test('a missing login, a wrong mechanism and a wrong password each get their own remedy', () =>
  withCluster(USERS, async (_, b) => {
    await expectFinding(b, /Seed/, 'login', /SASL_PLAINTEXT, sasl.mechanism to one of PLAIN, SCRAM-SHA-256/)
    await expectFinding([...b, ...login('SCRAM-SHA-512', 'right')], /Seed/, 'login', /^Set sasl.mechanism to one of/)
    await expectFinding([...b, ...login('PLAIN', 'wrong')], /Seed/, 'login', /Check the credentials/)
  }))

test('a login or TLS that the listener does not use is found', () =>
  withCluster({}, async (_, b) => {
    await expectFinding([...b, ...login('PLAIN', 'right')], /Seed/, 'login', /has no SASL/)
    await expectFinding([...b, ...set('security.protocol=SSL')], /Seed/, 'TLS', /not use TLS.*security.protocol/)
  }))

test('a broker without InitProducerId passes only without idempotence', () =>
  withCluster({ versions: { InitProducerId: null } }, async (_, b) => {
    await expectFinding(b, /Seed/, 'versions', /enable.idempotence=false/)
    assert.is((await doctor(...b, ...set('enable.idempotence=false'))).exitCode, 0)
  }))

test('a topic that is missing, forbidden or without a leader is found, and none is created', () =>
  withCluster({ topics: { secret: 1, headless: 2 } }, async (cluster, b) => {
    cluster.deny('topic', 'secret')
    cluster.moveLeader('headless', 1, -1)
    await expectFinding([...b, '-t', 'missing'], /Topic/, 'leaders', /does not exist/)
    await expectFinding([...b, '-t', 'secret'], /Topic/, 'leaders', /Describe and Write/)
    await expectFinding([...b, '-t', 'headless'], /Topic/, 'leaders', /brokers with the replicas: 1/)
    assert.equal([...cluster.topics].sort(), ['headless', 'secret'])
  }))

test('a replica that is down is a warning', () =>
  withCluster({ brokers: 2, topics: { t: 1 } }, async (cluster) => {
    await cluster.stopBroker(2)
    const { exitCode, steps } = await doctor('-b', cluster.brokers[0], '-t', 't')
    assert.equal([exitCode, steps.at(-1)?.step, steps.at(-1)?.status], [0, 'replicas', 'warn'])
  }))

test('doctor says what one partition can carry over a long round trip', () =>
  withCluster({}, async (cluster, b) => {
    cluster.setLatency(50)
    const { steps } = await doctor(...b)
    const detail = steps.find(({ step }) => step === 'round trip')?.detail as string
    const [roundTripMs, megabytes] =
      detail.match(/^([\d.]+) ms, so one partition can carry at most ([\d.]+) MB\/s$/)?.slice(1) ?? []
    assert.ok(Math.abs(Number(roundTripMs) * Number(megabytes) - 5000) < 150, detail)
  }))

test.run()

const withOpenssl = needs('openssl')

withOpenssl(
  'TLS that is off, an unknown authority and a missing client certificate each get their own remedy',
  async () => {
    const folder = newFolder()
    const { ca, brokerCert: cert, brokerKey: key } = await makeCertificates(folder)
    const trusting = set('security.protocol=SSL', `ssl.ca.location=${join(folder, 'ca.pem')}`)
    const own = set(
      `ssl.certificate.location=${join(folder, 'client.pem')}`,
      `ssl.key.location=${join(folder, 'client.key')}`,
    )
    await withCluster({ tls: { ca, cert, key, requestCert: true } }, async (_, b) => {
      await expectFinding(b, /Seed/, 'versions', /This port uses TLS/)
      await expectFinding([...b, ...set('security.protocol=SSL')], /Seed/, 'TLS', /unknown authority.*ssl.ca.location/)
      await expectFinding([...b, ...trusting], /Seed/, 'versions', /client certificate/)
      const { exitCode, steps } = await doctor(...b, ...trusting, ...own)
      assert.match(steps[1].detail, /TLSv1.3, certificate broker ends in \d+ days/)
      assert.is(exitCode, 0)
    })
  },
)

withOpenssl.run()
