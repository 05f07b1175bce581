import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { formatReport, runConformance } from '../../lib/conformance/index.ts'
import { startCluster } from '../../lib/testing/index.ts'
import { NEEDS_NEWER_NODE, namesOf } from './results.ts'

test('the embedded cluster passes every codec check that this Node can run', async () => {
  const cluster = await startCluster()
  const report = await runConformance({ brokers: cluster.brokers, only: ['codecs'] }).finally(() => cluster.close())
  assert.equal([report.failed, namesOf(report, 'unsupported')], [0, NEEDS_NEWER_NODE], formatReport(report))
})

test.run()
