import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { startExample, withCluster } from './support.ts'

test('every line that pino logs before the process ends is stored, in order', () =>
  withCluster({ topics: { logs: 1 } }, async (cluster) => {
    const { code, stderr } = await startExample('pino/app.mjs', cluster).ended

    assert.equal([code, stderr], [0, ''])
    assert.equal(
      cluster.values('logs').map((line) => JSON.parse(line as string).order),
      Array.from({ length: 1000 }, (_, index) => index + 1),
    )
  }))

test('when Kafka refuses the lines, the application ends normally and is told how many were lost', () =>
  withCluster({ topics: { logs: 1 } }, async (cluster) => {
    cluster.onNext('Produce', { error: 'TOPIC_AUTHORIZATION_FAILED' }, { times: 1000 })

    const { code, stderr } = await startExample('pino/app.mjs', cluster).ended

    assert.equal([code, stderr], [0, '1000 log lines did not reach Kafka\n'])
  }))

test.run()
