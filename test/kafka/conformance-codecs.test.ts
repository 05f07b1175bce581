import * as assert from 'uvu/assert'
import { formatReport, runConformance } from '../../lib/conformance/index.ts'
import { NEEDS_NEWER_NODE, namesOf } from '../conformance/results.ts'
import { kafkaAtLeast, needs, sharedKafka } from '../support/kafka/index.ts'

const test = needs('kafka')

test('real Kafka passes every codec check that this Node can run', async () => {
  const { brokers } = await sharedKafka()
  const report = await runConformance({ brokers, only: ['codecs'], timeoutMs: 90_000 })
  const unsupported = kafkaAtLeast('2.1') ? NEEDS_NEWER_NODE : ['codecs.zstd', 'codecs.zstd-old-version']
  assert.equal([report.failed, namesOf(report, 'unsupported')], [0, unsupported], formatReport(report))
})

test.run()
