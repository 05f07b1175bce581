import { spawnSync } from 'node:child_process'
import * as assert from 'uvu/assert'
import { metricsText } from '../../lib/prometheus/index.ts'
import { metric } from '../../lib/prometheus/text.ts'
import { doomed, malformed, order, setUpWarm, thrownBy } from '../scopes/support.ts'
import { withRig } from '../spool/rig.ts'
import { needs, program } from '../support/kafka/index.ts'

const test = needs('promtool')

function assertAccepted(input: string): void {
  const { status, stdout, stderr } = spawnSync(program('promtool'), ['check', 'metrics'], { input, encoding: 'utf8' })
  assert.is(status, 0, stdout + stderr)
}

const valueIn = (text: string, series: string) =>
  Number(
    text
      .split('\n')
      .find((line) => line.startsWith(`millrace_${series} `))
      ?.split(' ')[1],
  )

test('promtool accepts the text, which counts each kind of refusal by code', async () => {
  const { producer, cluster, failureOf, runUntil } = await setUpWarm()
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' }, { times: 2 })
  await runUntil(producer.send(order('retried')))
  await failureOf(producer.send(doomed()))
  await failureOf(producer.send(malformed))
  thrownBy(() => producer.write(malformed))

  const text = metricsText(producer)

  assertAccepted(text)
  const expected = {
    'state{state="online"}': 1,
    'records_total{outcome="delivered"}': 2,
    'records_refused_total{code="INVALID_RECORD"}': 2,
    'records_failed_total{code="BROKER_REFUSED"}': 1,
    'batches_refused_total{code="NOT_ENOUGH_REPLICAS"}': 2,
    'topic_delivered_total{topic="orders"}': 1,
  }
  assert.equal(Object.fromEntries(Object.keys(expected).map((series) => [series, valueIn(text, series)])), expected)
})

test('the histogram puts each record in the buckets from its latency up', async () => {
  const { producer, cluster, runUntil } = await setUpWarm()
  cluster.onNext('Produce', { delayMs: 3000 })
  await runUntil(producer.sendAll([order(''), order('')]))

  const text = metricsText(producer)

  const counts = ['2.5', '5', '+Inf'].map((le) => valueIn(text, `delivery_seconds_bucket{le="${le}"}`))
  assert.equal([...counts, Math.round(valueIn(text, 'delivery_seconds_sum'))], [1, 3, 3, 6])
})

test("a spool's gauges are added, and a producer that has done nothing has a valid text", () =>
  withRig({}, async (rig) => {
    const producer = rig.producer({ connect: () => Promise.reject(new Error('no network')) })
    assertAccepted(metricsText(producer))
    const spool = await rig.open({ producer })
    await spool.append({ topic: 'events', value: 'waiting' })

    const text = metricsText(producer, spool)

    assertAccepted(text)
    assert.is(valueIn(text, 'spool_topic_pending_records{topic="events"}'), 1)
  }))

test('a label stays text', () => {
  assertAccepted(metric('label', 'A label.', [[{ broker: 'a"\\\n} 1' }, 1]]))
})

test.run()
