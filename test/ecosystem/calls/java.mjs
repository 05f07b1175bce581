// After the usual arguments come a scratch folder, and the command that starts RunTools.
import { spawn } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { brokers, eventually, finish, isOurs, named, refusals, step } from './steps.mjs'

const [scratch, java, ...flags] = process.argv.slice(5)
const tools = spawn(java, flags, { stdio: ['pipe', 'pipe', 'inherit'] })
process.on('exit', () => tools.kill('SIGKILL'))
const answers = createInterface(tools.stdout)[Symbol.asyncIterator]()
const [topic, group] = [named('orders'), named('readers')]
const refused = refusals((error) => /\w+Exception/.exec(error.message)?.[0] ?? error.message.split('\n')[0])

/** The lines that a tool prints, without what differs between any two clusters. */
async function run(tool, words, input = '') {
  tools.stdin.write(`${[tool, input, ...words.split(' '), '--bootstrap-server', brokers.join()].join('\t')}\n`)
  const [exitCode, base64] = (await answers.next()).value.split(' ')
  const text = Buffer.from(base64, 'base64').toString()
  if (exitCode !== '0' || /^Error|Exception/m.test(text)) throw new Error(text)
  return text
    .replace(/TopicId: \S+|(min\.insync\.replicas=1|retention\.ms=-1),?|:\d{4,5} /g, '')
    .split('\n')
    .map((line) => line.replace(/\s+/g, ' ').trim())
    .filter(Boolean)
}
const topics = (words) => run('TopicCommand', `${words} --topic ${topic}`)
const configs = (words) => run('ConfigCommand', `${words} --entity-type topics --entity-name ${topic}`)
const groups = (words) => run('consumer.group.ConsumerGroupCommand', words)
const offsets = (time) => run('GetOffsetShell', `--topic ${topic} --time ${time}`)
const mentions = (text) => (lines) => lines.join().includes(text)

await step('kafka-topics --create', () => topics('--create --partitions 1 --config segment.ms=600000'))
await refused('kafka-topics --create, again', () => topics('--create'))
await step('kafka-topics --describe', () => eventually(() => topics('--describe')))
await step('kafka-topics --list', async () => (await run('TopicCommand', '--list')).filter(isOurs))
await step('kafka-configs --alter', () => configs('--alter --add-config flush.ms=5000 --delete-config segment.ms'))
await refused('kafka-configs --alter, of an unknown config', () => configs('--alter --add-config flush.mss=1'))
await step('kafka-configs --describe', () => eventually(() => configs('--describe'), mentions('flush.ms')))
await step('kafka-console-producer', () =>
  run(
    'ConsoleProducer',
    `--topic ${topic} --reader-property parse.key=true --reader-property key.separator=:`,
    'a:1;b:2;c:3',
  ),
)
await step('kafka-console-consumer', () =>
  run(
    'consumer.ConsoleConsumer',
    `--topic ${topic} --group ${group} --from-beginning --max-messages 2 --formatter-property print.key=true --command-property fetch.max.wait.ms=100`,
  ),
)
await step('kafka-consumer-groups --list', async () => (await groups('--list')).filter(isOurs))
await step('kafka-consumer-groups --describe', () => groups(`--describe --group ${group}`))
await step('kafka-consumer-groups --describe --state', () => groups(`--describe --state --group ${group}`))
await refused('kafka-consumer-groups --describe, of no group', () => groups(`--describe --group ${named('absent')}`))
await step('kafka-consumer-groups --reset-offsets', () =>
  groups(`--reset-offsets --to-earliest --execute --group ${group} --topic ${topic}`),
)
await step('kafka-consumer-groups --delete-offsets', () => groups(`--delete-offsets --group ${group} --topic ${topic}`))
await step('kafka-consumer-groups --delete', () => groups(`--delete --group ${group}`))
await step('kafka-delete-records', () => {
  const file = `${scratch}/${topic}.json`
  writeFileSync(file, JSON.stringify({ version: 1, partitions: [{ topic, partition: 0, offset: 2 }] }))
  return run('DeleteRecordsCommand', `--offset-json-file ${file}`)
})
await step('kafka-topics --alter', () => topics('--alter --partitions 2'))
await step('kafka-get-offsets', () =>
  eventually(
    () => offsets('latest'),
    ({ length }) => length === 2,
  ),
)
await step('kafka-get-offsets --time earliest', () => offsets('earliest'))
await step('kafka-topics --delete', () => topics('--delete'))
finish()
