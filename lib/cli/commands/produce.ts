import { defineCommand } from '../command.ts'
import { EXIT, usageError } from '../exit.ts'
import { STANDARD_INPUT } from '../input/source.ts'
import { Account, type Template } from '../produce/destination.ts'
import { Feed } from '../produce/feed.ts'
import { explain, toOutcome } from '../produce/outcome.ts'
import { INPUT_FLAGS, readPlan } from '../produce/plan.ts'
import { toKafka } from '../produce/to-kafka.ts'
import { toScreen } from '../produce/to-screen.ts'
import { COMPRESSION_FLAG, CONNECTION_FLAGS, readSettings, readTopic } from '../settings.ts'
import { formatBytes, formatCount, formatMs, formatRate, plural } from '../units.ts'

const MAX_PARTITION = 2 ** 31 - 1
/** The rate of fewer says only how long a connection takes to warm up. */
const MIN_RECORDS_FOR_RATE = 1000

export const produce = defineCommand({
  summary: 'Send lines, JSON Lines, CSV or TSV from files or standard input',
  usage: '-b BROKERS -t TOPIC [FLAGS] [FILE…]',
  takesOperands: true,
  flags: {
    ...CONNECTION_FLAGS,
    topic: { short: 't', value: 'TOPIC', help: 'Where the records go' },
    partition: { short: 'p', value: 'N', help: 'Default, or -1: by key, as Java does' },
    header: { short: 'H', value: 'NAME=VALUE', repeats: true, help: 'For every record. NAME alone has a null value' },
    compression: COMPRESSION_FLAG,
    ...INPUT_FLAGS,
    'dry-run': { help: 'Print each key and value, and send nothing' },
    producer: { short: 'P', help: 'Changes nothing. For those used to kcat' },
    'by-line': { short: 'l', help: 'Likewise: a file is never sent as one record' },
  },
  examples: [
    'echo hello | millrace produce -b localhost:9092 -t greetings',
    'millrace produce -b localhost:9092 -t orders --key-field id orders.jsonl',
    'millrace produce --dry-run -c 3 --key-field sku stock.csv',
    "echo 'user-17:' | millrace produce -F client.properties -t users -K : -Z",
  ],

  async run(flags, terminal, io) {
    if (flags.has('dry-run')) {
      const plan = readPlan(flags)
      const account = new Account()
      const screen = toScreen(io.stdout, terminal.style, account)
      const feed = new Feed(plan, screen, account, terminal)
      await feed.run(io)
      await screen.finish(io.abandoned)
      const outcome = toOutcome(feed, account, io.interrupted.aborted)
      explain(outcome, plan, null, terminal)
      if (outcome.exitCode === EXIT.ok) terminal.note(`${plural(account.accepted, 'record')} read. Nothing was sent.`)
      return outcome.exitCode
    }

    const partition = flags.integer('partition', -1, -1, MAX_PARTITION)
    const settings = readSettings(flags, terminal, io)
    const topic = readTopic(flags)
    const headers = readHeaders(flags.all('header'))
    const template: Template = { topic, partition: partition === -1 ? null : partition, headers }
    const plan = readPlan(flags)
    const account = new Account()
    const destination = await toKafka(settings, template, account, terminal, io)

    const feed = new Feed(plan, destination, account, terminal)
    const startMs = performance.now()
    const rate = (): string => formatRate(account.accepted, account.acceptedBytes, performance.now() - startMs)
    const progress = (): string => {
      const waiting = formatCount(account.accepted - account.stored - account.failed)
      const then = io.interrupted.aborted ? 'Ctrl-C again gives up on them' : rate()
      return `${formatCount(account.stored)} stored, ${waiting} on their way. ${then}`
    }
    const isTyped = plan.inputs.some(({ path }) => path === STANDARD_INPUT) && io.stdin.isTTY === true
    if (isTyped) terminal.note('Type a record on each line. Ctrl-D ends the input.')
    try {
      // Progress would overwrite what is being typed.
      await (isTyped ? feed.run(io) : terminal.withProgress(progress, feed.run(io)))
    } finally {
      await terminal.withProgress(progress, destination.finish(io.abandoned))
    }

    const elapsedMs = performance.now() - startMs
    const { stored, failed, acceptedBytes: bytes } = account
    const outcome = toOutcome(feed, account, io.interrupted.aborted)
    const { latencyMs } = destination.producer.stats()
    const verb = settings.acks === 0 ? 'Sent, with no acknowledgement,' : 'Stored'
    const what = `${verb} ${plural(stored, 'record')} in ${topic}`
    if (failed > 0) terminal.print(`${what}, and ${formatCount(failed)} failed.`)
    else if (stored < MIN_RECORDS_FOR_RATE) terminal.print(`${what}.`)
    else
      terminal.print(
        `${what}: ${formatBytes(bytes)} in ${formatMs(elapsedMs)}, ${formatRate(stored, bytes, elapsedMs)}.`,
      )
    terminal.printJson({ topic, stored, failed, bytes, elapsedMs, latencyMs, ...outcome })
    explain(outcome, plan, account, terminal)
    return outcome.exitCode
  },
})

function readHeaders(texts: readonly string[]): Template['headers'] {
  if (texts.length === 0) return null
  return texts.map((text) => {
    const [, name, value = null] = /^([^=]+)(?:=(.*))?$/s.exec(text) ?? []
    if (name === undefined) throw usageError('-H takes NAME=VALUE, and the name cannot be empty.')
    return [name, value]
  })
}
