import * as assert from 'uvu/assert'
import { formatReport, runConformance } from '../../lib/conformance/index.ts'
import { type ProfileName, startCluster } from '../../lib/testing/index.ts'
import { NEEDS_NEWER_NODE, namesOf } from '../conformance/results.ts'
import {
  type KafkaVersion,
  kafkaAtLeast,
  kafkaVersion,
  needs,
  SECURE,
  sharedKafka,
  startKafka,
} from '../support/kafka/index.ts'

const test = needs('kafka')
const timeoutMs = 90_000

/** The embedded cluster's profile for each release, and the rules that the release did not have yet. */
const RELEASES: Record<KafkaVersion, { profile: ProfileName; failures: string[] }> = {
  '4.4.0': { profile: '4.3', failures: [] },
  '3.9.1': { profile: '3.9', failures: [] },
  '2.8.2': { profile: '2.8', failures: ['transactions-v1.partition-not-added'] },
  '1.0.2': {
    profile: '1.0',
    failures: ['validation.record-count', 'validation.two-batches', 'transactions-v1.partition-not-added'],
  },
}

test('real Kafka keeps every rule of its release, and the embedded cluster gets the same verdicts', async () => {
  const { profile, failures } = RELEASES[kafkaVersion]
  const { brokers } = await sharedKafka()
  const cluster = await startCluster({ profile })

  const [real, embedded] = await Promise.all([
    runConformance({ brokers, timeoutMs }),
    runConformance({ brokers: cluster.brokers, timeoutMs }).finally(() => cluster.close()),
  ])

  assert.equal(namesOf(real, 'fail'), failures, formatReport(real))
  assert.equal(real.leftoverTopics, [])
  if (kafkaAtLeast('4.1')) assert.equal(namesOf(real, 'unsupported'), NEEDS_NEWER_NODE)
  // The embedded cluster takes this check's topic setting in every profile. Kafka has it from 3.6.
  const comparable = (name: string) => kafkaAtLeast('3.6') || name !== 'timestamps.too-far-ahead'
  for (const status of ['pass', 'fail', 'unsupported']) {
    assert.equal(namesOf(embedded, status).filter(comparable), namesOf(real, status).filter(comparable))
  }
})

test.run()

if (kafkaAtLeast('3.9')) {
  const secure = needs('java', 'openssl')

  secure('the suite runs over TLS and SCRAM', async () => {
    const kafka = await startKafka({ secure: true, properties: { 'connections.max.reauth.ms': 60_000 } })
    const report = await runConformance({
      brokers: kafka.listener('SASL_SSL'),
      tls: { ca: kafka.certificates.ca },
      sasl: { mechanism: 'scram-sha-512', ...SECURE.awkwardUser },
      only: ['api-versions.too-new', 'acks.none', 'transactions-v1.commit'],
      timeoutMs,
    }).finally(() => kafka.stop())

    assert.equal([report.passed, report.leftoverTopics], [3, []], formatReport(report))
  })

  secure.run()
}
