// The embedded cluster and the producer in one runtime, through a lost reply and a broker that is down.
import { Producer } from 'millrace'
import { startCluster } from 'millrace/testing'

const cluster = await startCluster({ topics: { orders: 1 } })
const producer = new Producer({ brokers: cluster.brokers })
cluster.onNext('Produce', 'store-then-disconnect')
await producer.send({ topic: 'orders', value: 'placed' })

await cluster.stopBroker(1)
producer.once('offline', () => cluster.startBroker(1))
await producer.send({ topic: 'orders', value: 'paid' })

await producer.close()
await cluster.close()
console.log(cluster.values('orders').join())
