import kafkajs from 'kafkajs'
import * as assert from 'uvu/assert'
import { type Cluster, type ProfileName, startCluster } from '../../lib/testing/index.ts'
import { makeCertificates, needs, readWithJava, readWithKcat, scratchFolder } from '../support/kafka/index.ts'

const COMMITTED = ['0/0 plain', '0/3 commit', '1/0 plain', '1/3 commit']

/** On each of two partitions: a plain record, an aborted one and a committed one. */
async function fill(cluster: Cluster): Promise<void> {
  const kafka = new kafkajs.Kafka({
    brokers: cluster.brokers,
    logLevel: kafkajs.logLevel.NOTHING,
    connectionTimeout: 20_000,
  })
  const createPartitioner = kafkajs.Partitioners.DefaultPartitioner
  const plain = kafka.producer({ createPartitioner })
  const transactional = kafka.producer({ createPartitioner, transactionalId: 'filler', idempotent: true })
  const batch = (value: string) => ({ topic: 'orders', messages: [0, 1].map((partition) => ({ partition, value })) })
  try {
    await Promise.all([plain.connect(), transactional.connect()])
    await plain.send({ ...batch('plain'), compression: kafkajs.CompressionTypes.GZIP })
    for (const end of ['abort', 'commit'] as const) {
      const transaction = await transactional.transaction()
      await transaction.send(batch(end))
      await transaction[end]()
    }
  } finally {
    await Promise.all([plain.disconnect(), transactional.disconnect()])
  }
}

async function readBack(profile: ProfileName, read: typeof readWithJava | typeof readWithKcat): Promise<string[]> {
  // The broker's own timestamps make it compute the checksums that the reader checks.
  const orders = { partitions: 2, timestampType: 'LogAppendTime' } as const
  const cluster = await startCluster({ brokers: 2, topics: { orders }, profile, unknownTags: read === readWithJava })
  try {
    await fill(cluster)
    const records = await read(cluster.brokers, 'orders', { readCommitted: true })
    const timestamps = (list: { timestamp: number }[]) => list.map(({ timestamp }) => timestamp)
    assert.equal(timestamps(records), timestamps(cluster.records('orders')))
    return records.map(({ partition, offset, value }) => `${partition}/${offset} ${value}`)
  } finally {
    await cluster.close()
  }
}

const withJava = needs('java')
for (const profile of ['2.8', '4.3'] as const) {
  withJava(`Java's consumer reads the committed records from the ${profile} profile`, async () => {
    assert.equal(await readBack(profile, readWithJava), COMMITTED)
  })
}
withJava.run()

const withKcat = needs('kcat')
for (const profile of ['1.0', '2.8', '3.9', '4.3'] as const) {
  withKcat(`kcat reads the committed records from the ${profile} profile`, async () => {
    assert.equal(await readBack(profile, readWithKcat), COMMITTED)
  })
}
withKcat.run()

const withOpenssl = needs('openssl')
withOpenssl('over TLS the cluster sees the name that was asked for and the client certificate', async () => {
  const folder = scratchFolder()
  const { ca, cert, key, brokerCert, brokerKey } = await makeCertificates(folder.path).finally(() => folder.remove())
  const cluster = await startCluster({ tls: { ca, cert: brokerCert, key: brokerKey, requestCert: true } })
  const ssl = { ca, cert, key, servername: 'localhost' }
  const admin = new kafkajs.Kafka({
    brokers: cluster.brokers,
    ssl,
    logLevel: kafkajs.logLevel.NOTHING,
    connectionTimeout: 20_000,
  }).admin()
  try {
    await admin.connect()

    const [{ servername, clientCertificateName }] = cluster.connections()
    assert.equal([servername, clientCertificateName], ['localhost', 'client'])
  } finally {
    await admin.disconnect()
    await cluster.close()
  }
})
withOpenssl.run()
