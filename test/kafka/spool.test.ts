import * as assert from 'uvu/assert'
import { listRejected } from '../../lib/spool/index.ts'
import { faultsOf, runCampaign } from '../spool/campaign/campaign.ts'
import { appendAll, collect, withRig } from '../spool/rig.ts'
import { needs, readWithJava, sharedKafka } from '../support/kafka/index.ts'

const test = needs('kafka', 'java')

test('what real Kafka will never take is set aside, and the rest arrive whole', () =>
  withRig({}, async (rig) => {
    const { brokers, createTopic } = await sharedKafka()
    const configs = { 'cleanup.policy': 'compact', 'max.message.bytes': '2000' }
    const topic = await createTopic({ partitions: 1, configs })
    const timestamp = Date.now()
    const spool = await rig.open({}, { brokers })
    await appendAll(spool, [
      { topic, key: 'first', value: 'é', headers: { trace: ['1', null] }, timestamp },
      { topic, value: 'no key' },
      { topic, key: 'large', value: 'x'.repeat(3000) },
      { topic, key: 'last', value: null, timestamp },
    ])
    await spool.flush()

    const headers = [
      ['trace', Buffer.from('1')],
      ['trace', null],
    ]
    assert.equal(await readWithJava(brokers, topic), [
      { partition: 0, offset: 0, timestamp, key: Buffer.from('first'), value: Buffer.from('é'), headers },
      { partition: 0, offset: 1, timestamp, key: Buffer.from('last'), value: null, headers: [] },
    ])
    assert.equal((await collect(listRejected(rig.dir))).map(({ error }) => error.code).sort(), [
      'BROKER_REFUSED',
      'RECORD_TOO_LARGE',
    ])
  }))

test('kill -9 at random moments, with Kafka killed too, loses no record and sets none aside', async () => {
  const result = await runCampaign({ rounds: 8, roundsPerOutage: 8 })
  assert.equal(faultsOf(result), [])
  assert.is(result.outages, 1)
})

test.run()
