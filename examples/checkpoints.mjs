// Many tasks share one producer, and each saves its place after a flush. With a scope for each task, a checkpoint never
// passes a record that was not stored, and one task's failure is no other's.
import { Producer } from 'millrace'
import { findCluster } from './cluster.mjs'

const PAGES = 5
const cluster = await findCluster({ copies: 3 })
const producer = new Producer({ brokers: cluster.brokers })

/** Stands in for your source. Page 3 of the south has a row that is over the broker's size limit. */
function readPage(shard, page) {
  const rows = Array.from({ length: 100 }, (_, row) => `${shard}/${page}/${row}`)
  return shard === 'south' && page === 3 ? rows.with(50, 'x'.repeat(2_000_000)) : rows
}

async function copy(shard) {
  const scope = producer.scope({ failureMode: 'stop' })
  let checkpoint = 0
  try {
    for (let page = 1; page <= PAGES; page++) {
      for (const value of readPage(shard, page)) {
        if (!scope.write({ topic: 'copies', key: shard, value })) await scope.drained('copies')
      }
      await scope.flush()
      checkpoint = page
    }
    return `${shard}: safe through page ${checkpoint}`
  } catch (error) {
    return `${shard}: safe through page ${checkpoint}, then ${error.cause?.code ?? error.code}`
  }
}

for (const line of await Promise.all(['north', 'south', 'west'].map(copy))) console.log(line)
await producer.close()
await cluster.close()
