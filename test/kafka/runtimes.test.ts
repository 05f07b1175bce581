import * as assert from 'uvu/assert'
import { Project } from '../packaging/project.ts'
import { assertProduces, CODECS_OF_EVERY_NODE } from '../packaging/workload.ts'
import { cleanUp, newCertificates, openCluster } from '../security/support.ts'
import {
  type KafkaCluster,
  kafkaAtLeast,
  needs,
  program,
  readWithJava,
  SECURE,
  sharedKafka,
  startKafka,
} from '../support/kafka/index.ts'

const DENO_FLAGS = ['--no-remote', '--no-prompt', '--allow-net=127.0.0.1,localhost', '--allow-env=PLAN']
const RUNTIMES = [
  { name: `Node ${process.versions.node}`, need: [], command: () => [process.execPath], hasZstd: false },
  { name: 'Node 24', need: ['node24'], command: () => [program('node24')], hasZstd: true },
  { name: 'Bun', need: ['bun'], command: () => [program('bun'), '--no-install'], hasZstd: true },
  { name: 'Deno', need: ['deno'], command: () => [program('deno'), 'run', ...DENO_FLAGS], hasZstd: true },
] as const

let installed: Promise<Project> | undefined
let secure: Promise<KafkaCluster> | undefined
const install = () => (installed ??= new Project().installTarball())

for (const { name, need, command, hasZstd } of RUNTIMES) {
  const test = needs('kafka', 'java', ...need)
  const codecs = [...CODECS_OF_EVERY_NODE, ...(hasZstd && kafkaAtLeast('2.1') ? ['zstd'] : [])]

  test(`on ${name} the tarball produces to Kafka in plaintext, with each codec and compressionThreads set`, async () => {
    const { brokers, createTopic } = await sharedKafka()
    const topic = await createTopic({ partitions: 1 })
    const options = { brokers, compressionThreads: 1 }
    const read = () => readWithJava(brokers, topic)
    const plan = { options, topic, codecs, read }
    const compressedOnThreads = await assertProduces(await install(), [...command(), 'produce.mjs'], plan)
    if (name.startsWith('Node')) assert.ok(compressedOnThreads > 0)
  })

  if (kafkaAtLeast('3.9')) {
    test(`on ${name} the tarball produces to Kafka over TLS with a SCRAM login`, async () => {
      secure ??= startKafka({ secure: true })
      const kafka = await secure
      const topic = await kafka.createTopic({ partitions: 1 })
      const options = {
        brokers: kafka.listener('SASL_SSL'),
        tls: { ca: kafka.certificates.ca },
        sasl: { mechanism: 'scram-sha-512', ...SECURE.user },
      }
      const read = () => readWithJava(kafka.directBrokers, topic)
      await assertProduces(await install(), [...command(), 'produce.mjs'], { options, topic, codecs, read })
    })
  }

  test(`on ${name} a TLS restriction is honoured or refused, and never ignored`, async () => {
    const { ca, brokerCert: cert, brokerKey: key } = await newCertificates()
    const { brokers } = await openCluster({
      tls: { cert, key, maxVersion: 'TLSv1.2', ciphers: 'ECDHE-ECDSA-AES128-GCM-SHA256' },
    })
    const crl = '-----BEGIN X509 CRL-----\nAAAA\n-----END X509 CRL-----'
    const restrictions = [{}, { crl }, { minVersion: 'TLSv1.3' }, { ciphers: 'ECDHE-ECDSA-AES256-GCM-SHA384' }]
    const project = await install()
    project.write(
      'restricted.mjs',
      `import { Producer } from 'millrace'
      for (const tls of ${JSON.stringify(restrictions.map((each) => ({ ca, ...each })))}) {
        let producer
        const ping = async () => (producer = new Producer({ brokers: '${brokers}', tls })).ping()
        console.log(await ping().then(() => 'connected', () => 'refused'))
        await producer?.close()
      }`,
    )
    assert.is(
      await project.run([...command(), 'restricted.mjs']).finally(cleanUp),
      'connected\nrefused\nrefused\nrefused\n',
    )
  })

  test(`on ${name} the producer recovers from the embedded cluster's faults`, async () => {
    assert.is(await (await install()).run([...command(), 'recover.mjs']), 'placed,paid\n')
  })

  test.run()
}

const bun = needs('kafka', 'java', 'bun')

bun('the tarball, installed by Bun with scripts off, produces on Bun', async () => {
  const project = new Project()
  const cache = { BUN_INSTALL_CACHE_DIR: `${project.path}/cache` }
  await project.run([program('bun'), 'add', '--ignore-scripts', await project.pack()], cache)
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic({ partitions: 1 })
  const read = () => readWithJava(brokers, topic)
  await assertProduces(project, [program('bun'), '--no-install', 'produce.cjs'], { options: { brokers }, topic, read })
})

bun.run()
