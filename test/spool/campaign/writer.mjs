// Appends to a spool until it is killed. Each append that resolves is noted in the ledger, a file that outlives it.
import { openSync, writeSync } from 'node:fs'
import { setTimeout as delay } from 'node:timers/promises'
import { Producer } from 'millrace'
import { Spool } from 'millrace/spool'

const { dir, ledgerPath, brokers, topics, round, keys } = JSON.parse(process.argv[2])
const ledger = openSync(ledgerPath, 'a')
process.stdout.write('opening\n')
const producer = new Producer({ brokers, deliveryTimeoutMs: 500, topics: { [topics[0]]: { priority: 'high' } } })
const spool = await Spool.open({ dir, producer, idHeader: 'id', segmentBytes: 64 * 1024 })

async function writeKey(topic, key, isBulk) {
  for (let count = 0; ; await delay(Math.random() * 30)) {
    const burst = Array.from({ length: 1 + Math.floor(Math.random() * 12) }, () => {
      const name = `${round}:${count++}:`
      return { topic, key, value: name.repeat(1 + ((count * 7) % 60)) }
    })
    if (isBulk) {
      for (const record of burst) spool.write(record)
      await spool.sync()
    } else await Promise.all(burst.map((record) => spool.append(record)))
    writeSync(ledger, `\n${topic} ${key} ${round} ${count} .`)
  }
}

await Promise.all(topics.flatMap((topic) => keys.map((key, index) => writeKey(topic, key, index === 0))))
