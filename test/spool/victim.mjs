// Opens a spool and delivers it, printing a word for each stage. The record 'poison' kills it in the stage that `poison` names.
import { writeSync } from 'node:fs'
import { Producer } from 'millrace'
import { Spool } from 'millrace/spool'

const { dir, brokers, poison, fillsFile } = JSON.parse(process.argv[2])
const say = (word) => writeSync(1, `${word}\n`)
const dieOn = (stage, value) => poison === stage && String(value) === 'poison' && process.kill(process.pid, 'SIGKILL')

function partitioner({ value }) {
  dieOn('partitioner', value)
  return 0
}

const producer = new Producer({ brokers, partitioner })
let hasSent = false
producer.intercept(({ value }) => {
  dieOn('interceptor', value)

  if (!hasSent) say('sent')
  hasSent = true
  return { onSettled: () => dieOn('answer', value) }
})
const spool = await Spool.open({ dir, producer, onRejected: (_, { code }) => say(code) })
say('open')
try {
  for (let count = 0; fillsFile; count++) await spool.append({ topic: 'events', value: String(count).padEnd(1000) })
} catch (error) {
  say(`${spool.stats().appended} ${error.outcome} ${error.message}`)
}
await spool.flush()
await spool.close()
await producer.close()
process.exit()
