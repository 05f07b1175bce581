import type { RejectedFilter, RejectedRecord, SpoolGauges } from '../../spool/index.ts'
import { defineCommand } from '../command.ts'
import { EXIT, type ExitCode, usageError } from '../exit.ts'
import type { Io } from '../io.ts'
import { CONNECTION_FLAGS, inPropertyTerms, MAX_TIMEOUT_MS, readSettings, readTopic } from '../settings.ts'
import { DEFAULT_WAIT_MS, Spooling, unusable, WAIT_FLAG } from '../spooling.ts'
import type { Terminal } from '../terminal.ts'
import { formatBytes, formatCount, plural, quoted } from '../units.ts'

const ACTIONS = ['list', 'send', 'resend', 'discard'] as const
const PREVIEW_BYTES = 256

export const spool = defineCommand({
  summary: 'Show a spool, deliver it, or resend what it set aside',
  usage: 'DIR [--list | --send | --resend | --discard] [FLAGS]',
  takesOperands: true,
  flags: {
    list: { help: 'Show each record that is set aside, and why' },
    send: { help: 'Deliver the records that are waiting' },
    resend: { help: 'Likewise, and those that are set aside' },
    discard: { help: 'Likewise, but delete those that are set aside, for good' },
    topic: { short: 't', value: 'TOPIC', help: "Of the records set aside, only this topic's" },
    id: { value: 'ID', repeats: true, help: 'Of the records set aside, only this one' },
    'wait-ms': WAIT_FLAG,
    ...CONNECTION_FLAGS,
  },
  examples: [
    'millrace spool outbox',
    'millrace spool outbox --list',
    'millrace spool outbox --resend -b localhost:9092',
  ],

  async run(flags, terminal, io) {
    if (flags.operands.length !== 1) throw usageError("Give one spool's folder.")
    flags.exclusive(...ACTIONS)
    const [dir] = flags.operands
    const action = ACTIONS.find((name) => flags.has(name))
    const filter: RejectedFilter = {
      topic: flags.has('topic') ? readTopic(flags) : undefined,
      ids: flags.has('id') ? flags.all('id') : undefined,
    }
    if ((filter.topic || filter.ids) && (action === undefined || action === 'send')) {
      throw usageError('-t and --id choose among the records set aside. Add --list, --resend or --discard.')
    }
    const { inspectSpool, listRejected } = await import('../../spool/index.ts')
    // For every action, since opening a mistyped folder would make a spool of it.
    const contents = await inspectSpool(dir).catch((error) => Promise.reject(unusable(error)))
    if (action === undefined) {
      terminal.print(tabulate([...Object.entries(contents.topics), ['(all)', contents]]))
      terminal.printJson(contents)
      return EXIT.ok
    }
    if (action === 'list') return list(listRejected(dir, filter), terminal, io)

    const waitMs = flags.integer('wait-ms', DEFAULT_WAIT_MS, 0, MAX_TIMEOUT_MS)
    const spooling = await Spooling.open(dir, undefined, readSettings(flags, terminal, io), terminal)
    let chosen = 0
    try {
      if (action !== 'send') chosen = (await spooling.spool[action](filter)).count
    } finally {
      await terminal.withProgress(() => spooling.progress(), spooling.finish(waitMs, io.interrupted))
    }
    if (action !== 'send')
      terminal.print(`${plural(chosen, 'record')} ${action === 'resend' ? 'queued again' : 'deleted'}.`)
    spooling.tell()
    let exitCode: ExitCode = EXIT.ok
    if (spooling.result.pending > 0) exitCode = io.interrupted.aborted ? EXIT.interrupted : EXIT.failed
    if (spooling.hasFailures) exitCode = EXIT.failed
    terminal.printJson({ chosen, ...spooling.result, exitCode })
    return exitCode
  },
})

function tabulate(topics: [string, SpoolGauges][]): string {
  const rows = [
    ['Topic', 'Waiting', 'Set aside', 'Damaged', 'On disk'],
    ...topics.map(([topic, { pending, rejected, damaged, bytes }]) => [
      topic,
      ...[pending, rejected, damaged].map(formatCount),
      formatBytes(bytes),
    ]),
  ]
  const width = rows.reduce((widest, [topic]) => Math.max(widest, topic.length), 0)
  return rows
    .map(([topic, ...cells]) => topic.padEnd(width) + cells.map((cell) => cell.padStart(12)).join(''))
    .join('\n')
}

async function list(records: AsyncIterable<RejectedRecord>, terminal: Terminal, io: Io): Promise<ExitCode> {
  const preview = (bytes: Buffer | null): string =>
    bytes === null ? 'null' : quoted(bytes.toString('utf8', 0, PREVIEW_BYTES))
  const base64 = (bytes: Buffer | null): string | null => bytes?.toString('base64') ?? null
  let count = 0
  for await (const { key, value, headers, error, ...record } of records) {
    if (io.interrupted.aborted) return EXIT.interrupted
    count++
    const { id, topic, rejectedAt } = record
    terminal.print(`${id}  ${topic}  ${new Date(rejectedAt).toISOString()}`)
    terminal.print(`  key ${preview(key)}, value ${preview(value)} (${formatBytes(value?.length ?? 0)})`)
    terminal.print(`  ${inPropertyTerms(error.message)}`)
    if (terminal.style !== 'json') continue
    const encodedHeaders = headers.map(([name, bytes]) => [name, base64(bytes)])
    terminal.printJson({ ...record, key: base64(key), value: base64(value), headers: encodedHeaders, error })
  }
  if (count === 0) terminal.print('No such record is set aside.')
  return EXIT.ok
}
