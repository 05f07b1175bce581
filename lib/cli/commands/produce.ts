import type { BatchReport } from '../../index.ts'
import { defineCommand } from '../command.ts'
import { EXIT, type ExitCode, usageError } from '../exit.ts'
import { Following } from '../follow/index.ts'
import { STANDARD_INPUT } from '../input/source.ts'
import type { Io } from '../io.ts'
import { Account, type Destination, type Template } from '../produce/destination.ts'
import { Feed, type Plan } from '../produce/feed.ts'
import { explain, type Outcome, toOutcome } from '../produce/outcome.ts'
import { INPUT_FLAGS, readPlan } from '../produce/plan.ts'
import { printOffsets } from '../produce/print-offsets.ts'
import { toKafka } from '../produce/to-kafka.ts'
import { toScreen } from '../produce/to-screen.ts'
import { toSpool } from '../produce/to-spool.ts'
import {
  COMPRESSION_FLAG,
  CONNECTION_FLAGS,
  MAX_PARTITION,
  MAX_TIMEOUT_MS,
  readSettings,
  readTopic,
  type Settings,
} from '../settings.ts'
import { DEFAULT_WAIT_MS, Spooling, WAIT_FLAG } from '../spooling.ts'
import type { Terminal } from '../terminal.ts'
import { formatBytes, formatCount, formatMs, formatRate, plural } from '../units.ts'

const MAX_SPOOL_MIB = 2 ** 24
/** The rate of fewer says only how long a connection takes to warm up. */
const MIN_RECORDS_FOR_RATE = 1000

export const produce = defineCommand({
  summary: 'Send lines, JSON, CSV or TSV from files or standard input',
  usage: '-b BROKERS -t TOPIC [FLAGS] [FILE…]',
  takesOperands: true,
  flags: {
    ...CONNECTION_FLAGS,
    topic: { short: 't', value: 'TOPIC', help: 'Where the records go' },
    partition: { short: 'p', value: 'N', help: 'Default, or -1: by key, as Java does' },
    'keep-partitions': { help: 'With --format records, each goes to the partition that it names' },
    header: { short: 'H', value: 'NAME=VALUE', repeats: true, help: 'For every record. NAME alone has a null value' },
    compression: COMPRESSION_FLAG,
    ...INPUT_FLAGS,
    'dry-run': { help: 'Print each key and value, and send nothing' },
    'print-offsets': { help: "Print each record's partition and offset, once it is stored" },
    spool: { value: 'DIR', help: 'Keep records on disk there until Kafka has them' },
    follow: { value: 'FILE', help: 'Read it as it grows and rotates, from where --spool left off' },
    'spool-mib': { value: 'N', help: "The spool's size. When it is full, reading waits. Default: 1024" },
    'wait-ms': WAIT_FLAG,
    producer: { short: 'P', help: 'Changes nothing. For those used to kcat' },
  },
  examples: [
    'echo hello | millrace produce -b localhost:9092 -t greetings',
    'millrace produce -b localhost:9092 -t orders --key-field id orders.jsonl',
    'millrace produce --dry-run -c 3 --key-field sku stock.csv',
    'millrace produce -b localhost:9092 -t logs --follow app.log --spool outbox',
    "echo 'user-17:' | millrace produce -F client.properties -t users -K : -Z",
  ],

  async run(flags, terminal, io) {
    flags.exclusive('dry-run', 'spool', 'print-offsets')
    flags.exclusive('partition', 'keep-partitions')
    if (flags.has('keep-partitions') && flags.text('format') !== 'records') {
      throw usageError('--keep-partitions needs --format records.')
    }
    const spoolFlag = (['follow', 'spool-mib', 'wait-ms'] as const).find((name) => flags.has(name))
    if (spoolFlag && !flags.has('spool')) throw usageError(`--${spoolFlag} needs --spool.`)
    for (const name of ['from-line', 'encoding', 'whole'] as const) flags.exclusive('follow', name)
    if (flags.has('follow') && flags.operands.length > 0)
      throw usageError('--follow reads one file. Run a command for each.')
    if (flags.has('dry-run')) return preview(readPlan(flags), terminal, io)

    const partition = flags.integer('partition', -1, -1, MAX_PARTITION)
    const settings = readSettings(flags, terminal, io)
    const template: Template = {
      topic: readTopic(flags),
      partition: partition === -1 ? null : partition,
      headers: readHeaders(flags.all('header')),
      keepsPartitions: flags.has('keep-partitions'),
    }
    const job = { template, plan: readPlan(flags, flags.text('follow')), account: new Account(), terminal, io }
    const dir = flags.text('spool')
    if (dir === undefined) return sendDirectly(job, settings, flags.has('print-offsets'))
    const maxBytes = flags.integer('spool-mib', 1024, 1, MAX_SPOOL_MIB) * 2 ** 20
    const waitMs = flags.integer('wait-ms', DEFAULT_WAIT_MS, 0, MAX_TIMEOUT_MS)
    const send = flags.has('follow') ? follow : sendBySpool
    return send(job, await Spooling.open(dir, maxBytes, settings, terminal), waitMs)
  },
})

interface Job {
  readonly template: Template
  readonly plan: Plan
  readonly account: Account
  readonly terminal: Terminal
  readonly io: Io
}

async function preview(plan: Plan, terminal: Terminal, io: Io): Promise<ExitCode> {
  const account = new Account()
  const screen = toScreen(io.stdout, terminal.style, account)
  const feed = new Feed(plan, screen, account, terminal)
  await feed.run(io)
  await screen.finish(io.abandoned)
  const outcome = toOutcome(feed, account, io.interrupted.aborted)
  explain(outcome, plan, null, terminal)
  if (outcome.exitCode === EXIT.ok) terminal.hint(`${plural(account.accepted, 'record')} read. Nothing was sent.`)
  return outcome.exitCode
}

async function sendDirectly(job: Job, settings: Settings, printsOffsets: boolean): Promise<ExitCode> {
  const { template, plan, account, terminal, io } = job
  const onStored = (report: BatchReport): void =>
    printOffsets(report, (position) => feed.placeOf(position), terminal.style, io.stdout)
  const destination = await toKafka(settings, template, account, terminal, io, printsOffsets ? onStored : undefined)
  const feed: Feed = new Feed(plan, destination, account, terminal)
  const result = await transfer(job, feed, destination, () => {
    const waiting = account.accepted - account.stored - account.failed
    return `${formatCount(account.stored)} stored, ${formatCount(waiting)} on their way`
  })
  terminal.print(summarise(settings.acks === 0 ? 'Sent, with no acknowledgement,' : 'Stored', result))
  terminal.printJson({ ...result, latencyMs: destination.producer.stats().latencyMs, warnings: terminal.warnings })
  explain(result, plan, account, terminal)
  return result.exitCode
}

async function sendBySpool(job: Job, spooling: Spooling, waitMs: number): Promise<ExitCode> {
  const { template, plan, account, terminal, io } = job
  const progress = (): string => spooling.progress()
  const destination = toSpool(spooling, template, account, terminal)
  const feed = new Feed(plan, destination, account, terminal)
  const result = await transfer(job, feed, destination, progress).finally(() =>
    terminal.withProgress(progress, spooling.finish(waitMs, io.interrupted)),
  )
  const exitCode = spooling.hasFailures ? EXIT.failed : result.exitCode
  terminal.print(summarise('Spooled', result))
  spooling.tell()
  terminal.printJson({ ...result, exitCode, spool: spooling.result, warnings: terminal.warnings })
  explain(result, plan, account, terminal)
  return exitCode
}

async function follow({ template, plan, terminal, io }: Job, spooling: Spooling, waitMs: number): Promise<ExitCode> {
  const following = new Following(plan, template, spooling, terminal)
  const progress = (): string => spooling.progress()
  await terminal.withProgress(
    progress,
    following.run(io).finally(() => spooling.finish(waitMs, io.interrupted)),
  )
  const { account, skipped, error } = following
  const exitCode = error?.exitCode ?? (spooling.hasFailures ? EXIT.failed : EXIT.ok)
  following.tell()
  spooling.tell()
  const result = {
    topic: template.topic,
    stored: account.stored,
    bytes: account.acceptedBytes,
    skipped: { count: skipped },
  }
  terminal.printJson({
    ...result,
    error: error?.message,
    exitCode,
    spool: spooling.result,
    warnings: terminal.warnings,
  })
  return exitCode
}

interface Result extends Outcome {
  readonly topic: string
  readonly stored: number
  readonly failed: number
  readonly bytes: number
  readonly elapsedMs: number
}

async function transfer(job: Job, feed: Feed, destination: Destination, describe: () => string): Promise<Result> {
  const { template, plan, account, terminal, io } = job
  const startMs = performance.now()
  const progress = (): string => {
    const rate = formatRate(account.accepted, account.acceptedBytes, performance.now() - startMs)
    return `${describe()}. ${io.interrupted.aborted ? 'Ctrl-C again stops waiting' : rate}`
  }
  const isTyped = plan.inputs.some(({ path }) => path === STANDARD_INPUT) && io.stdin.isTTY === true
  if (isTyped)
    terminal.hint(
      `Type ${plan.inputs[0].options.format === 'whole' ? 'the record' : 'a record on each line'}. Ctrl-D ends the input.`,
    )
  try {
    // Progress would overwrite what is being typed.
    await (isTyped ? feed.run(io) : terminal.withProgress(progress, feed.run(io)))
  } finally {
    await terminal.withProgress(progress, destination.finish(io.abandoned))
  }
  const { stored, failed, acceptedBytes: bytes } = account
  const elapsedMs = performance.now() - startMs
  return {
    topic: template.topic,
    stored,
    failed,
    bytes,
    elapsedMs,
    ...toOutcome(feed, account, io.interrupted.aborted),
  }
}

function summarise(verb: string, { topic, stored, failed, bytes, elapsedMs }: Result): string {
  const what = `${verb} ${plural(stored, 'record')} ${verb === 'Stored' ? 'in' : 'for'} ${topic}`
  if (failed > 0) return `${what}, and ${formatCount(failed)} failed.`
  if (stored < MIN_RECORDS_FOR_RATE) return `${what}.`
  return `${what}: ${formatBytes(bytes)} in ${formatMs(elapsedMs)}, ${formatRate(stored, bytes, elapsedMs)}.`
}

function readHeaders(texts: readonly string[]): Template['headers'] {
  if (texts.length === 0) return null
  return texts.map((text) => {
    // rpk divides them with a colon.
    const [, name, value = null] = (text.includes('=') ? /^([^=]+)=(.*)$/s : /^(.[^:]*)(?::(.*))?$/s).exec(text) ?? []
    if (name === undefined) throw usageError('-H takes NAME=VALUE, and the name cannot be empty.')
    return [name, value]
  })
}
