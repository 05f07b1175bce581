import type { RejectedFilter, RejectedRecord, SpoolGauges, WaitingRecord } from '../../spool/index.ts'
import { defineCommand } from '../command.ts'
import { EXIT, type ExitCode, usageError } from '../exit.ts'
import { drained, type Io } from '../io.ts'
import { inOwnTerms } from '../own-terms.ts'
import { CONNECTION_FLAGS, MAX_TIMEOUT_MS, namesCluster, readSettings, readTopic } from '../settings.ts'
import { changeLocally, DEFAULT_WAIT_MS, Spooling, unusable, WAIT_FLAG } from '../spooling.ts'
import type { Terminal } from '../terminal.ts'
import { formatBytes, formatCount, formatMs, plural, quoted } from '../units.ts'

const ACTIONS = ['list', 'waiting', 'send', 'resend', 'discard', 'purge'] as const
const PREVIEW_BYTES = 256

export const spool = defineCommand({
  summary: 'Show a spool, deliver it, or resend what it set aside',
  usage: 'DIR [ACTION] [FLAGS]',
  takesOperands: true,
  flags: {
    list: { help: 'Show each record that is set aside, and why' },
    waiting: { help: 'Show each record that waits for Kafka' },
    send: { help: 'Deliver the records that are waiting' },
    resend: { help: 'Likewise, and those that are set aside' },
    discard: { help: 'Delete those that are set aside, for good. Given brokers, it then delivers the rest' },
    purge: { help: "Delete the waiting records of -t's topic, for good" },
    topic: { short: 't', value: 'TOPIC', help: "Only this topic's records. Not for --send" },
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
    if (filter.ids && (action === 'waiting' || action === 'purge'))
      throw usageError('--id chooses among the records set aside.')
    if (action === 'purge' && !filter.topic) throw usageError('--purge needs the topic: -t TOPIC.')
    const { inspectSpool, listRejected, listWaiting } = await import('../../spool/index.ts')
    // For every action, since opening a mistyped folder would make a spool of it.
    const contents = await inspectSpool(dir).catch((error) => Promise.reject(unusable(error)))
    if (action === undefined) {
      terminal.print(tabulate([...Object.entries(contents.topics), ['(all)', contents]]))
      terminal.printJson(contents)
      return EXIT.ok
    }
    if (action === 'list') return list(listRejected(dir, filter), 'is set aside', terminal, io)
    if (action === 'waiting') return list(listWaiting(dir, { topic: filter.topic }), 'is waiting', terminal, io)
    if (action === 'purge' || (action === 'discard' && !namesCluster(flags, io))) {
      const { count } = await changeLocally(dir, (open) =>
        action === 'purge' ? open.purge({ topic: readTopic(flags) }) : open.discard(filter),
      )
      terminal.print(`${plural(count, 'record')} deleted.`)
      terminal.printJson({ chosen: count, exitCode: EXIT.ok })
      return EXIT.ok
    }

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
    ['Topic', 'Waiting', 'Set aside', 'Damaged', 'On disk', 'Oldest'],
    ...topics.map(([topic, { pending, rejected, damaged, bytes, oldestAgeMs }]) => [
      topic,
      ...[pending, rejected, damaged].map(formatCount),
      formatBytes(bytes),
      pending === 0 ? '-' : formatMs(oldestAgeMs),
    ]),
  ]
  const width = rows.reduce((widest, [topic]) => Math.max(widest, topic.length), 0)
  return rows
    .map(([topic, ...cells]) => topic.padEnd(width) + cells.map((cell) => cell.padStart(12)).join(''))
    .join('\n')
}

async function list(
  records: AsyncIterable<RejectedRecord | WaitingRecord>,
  state: string,
  terminal: Terminal,
  io: Io,
): Promise<ExitCode> {
  const preview = (bytes: Buffer | null): string =>
    bytes === null ? 'null' : quoted(bytes.toString('utf8', 0, PREVIEW_BYTES))
  const base64 = (bytes: Buffer | null): string | null => bytes?.toString('base64') ?? null
  let count = 0
  for await (const { key, value, headers, ...record } of records) {
    if (io.interrupted.aborted) return EXIT.interrupted
    count++
    const atMs = 'error' in record ? record.rejectedAt : record.appendedAt
    terminal.print(`${record.id}  ${record.topic}  ${new Date(atMs).toISOString()}`)
    terminal.print(`  key ${preview(key)}, value ${preview(value)} (${formatBytes(value?.length ?? 0)})`)
    if ('error' in record) terminal.print(`  ${inOwnTerms(record.error.message)}`)
    if (count % 100 === 0 && !(await drained(io.stdout))) break
    if (terminal.style !== 'json') continue
    const encodedHeaders = headers.map(([name, bytes]) => [name, base64(bytes)])
    terminal.printJson({ ...record, key: base64(key), value: base64(value), headers: encodedHeaders })
  }
  if (count === 0) terminal.print(`No such record ${state}.`)
  return EXIT.ok
}
