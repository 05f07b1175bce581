// A timeout says what the record was waiting for, and its `cause` is the last real fault. This example breaks its
// cluster in four ways, so it always uses an embedded one.
import { Producer } from 'millrace'
import { startCluster } from 'millrace/testing'

const TROUBLES = {
  'leader down': (cluster) => cluster.stopBroker(2, { elect: false }),
  'no leader': (cluster) => cluster.moveLeader('orders', 0, -1),
  'too few replicas': (cluster) => cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' }, { times: 1000 }),
  'over quota': (cluster, producer) => {
    cluster.onNext('Produce', { throttleMs: 20_000 })
    return producer.send({ topic: 'orders', value: 'the last straw' })
  },
}

async function suffer([trouble, cause]) {
  const cluster = await startCluster({ brokers: 2, topics: { orders: { leader: 2 }, other: { leader: 1 } } })
  const producer = new Producer({ brokers: cluster.brokers[0] })
  await producer.send({ topic: 'other', value: 'all is well' })
  await cause(cluster, producer)

  try {
    await producer.scope({ deliveryTimeoutMs: 3000 }).send({ topic: 'orders', value: 'paid' })
  } catch (error) {
    console.log(`${trouble}: ${error.code}, waiting for ${error.waitingFor}, ${error.outcome}\n  ${error.message}`)
  }
  await producer.close()
  await cluster.close()
}

await Promise.all(Object.entries(TROUBLES).map(suffer))
