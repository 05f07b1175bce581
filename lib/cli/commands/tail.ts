import { type Bounds, describeTopic, TIMEOUT_FLAG, withCluster } from '../cluster.ts'
import { defineCommand } from '../command.ts'
import { EXIT, usageError } from '../exit.ts'
import { CONNECTION_FLAGS, checkPartition, MAX_PARTITION, readTopic } from '../settings.ts'
import { followTopic } from '../tail/follow-topic.ts'
import { lastRecords, MAX_LAST_RECORDS } from '../tail/last-records.ts'
import { Printer } from '../tail/printer.ts'
import { type Range, TopicReader } from '../tail/topic-reader.ts'
import type { Terminal } from '../terminal.ts'

export const tail = defineCommand({
  summary: "Show a topic's last records, or follow it",
  usage: '-b BROKERS -t TOPIC [FLAGS]',
  takesOperands: true,
  printsRecords: true,
  flags: {
    ...CONNECTION_FLAGS,
    topic: { short: 't', value: 'TOPIC', help: 'What to read' },
    last: { short: 'n', value: 'N', help: 'Start at the last N records of the topic. Default: 10' },
    'from-beginning': { help: 'Start at the oldest record' },
    partition: { short: 'p', value: 'N', help: 'Read this partition alone' },
    offset: { short: 'o', value: 'N', help: 'Start at this offset of that partition' },
    follow: { short: 'f', help: 'Go on showing new records, until Ctrl-C' },
    count: { short: 'c', value: 'N', aliases: ['max-messages'], help: 'Stop after N records' },
    uncommitted: { help: 'Show the records of open and aborted transactions too' },
    values: { help: 'Print only each value and a line end. Into a pipe or file, byte for byte' },
    'timeout-ms': TIMEOUT_FLAG,
    json: { short: 'J', help: 'A line of JSON for each record, which produce --format records takes back' },
  },
  examples: [
    'millrace tail -b localhost:9092 -t orders',
    'millrace tail -b localhost:9092 -t orders -n 0 -f',
    'millrace tail -b localhost:9092 -t orders -p 2 --offset 1700 -c 1 --json',
  ],

  async run(flags, terminal, io) {
    flags.exclusive('last', 'from-beginning', 'offset')
    flags.exclusive('values', 'json')
    if (flags.operands.some((word) => word.includes('%')))
      throw usageError('Here -f follows. For other forms of output, use --values or --json.')
    const topic = readTopic(flags, flags.operands)
    if (/^(beginning|end|start|earliest|latest|stored|-\d+)$/.test(flags.text('offset') ?? '')) {
      throw usageError(
        '--offset takes a number from 0. Use --from-beginning, -n N for the last N, or -n 0 -f for new ones.',
      )
    }
    const only = flags.integer('partition', -1, -1, MAX_PARTITION)
    const offset = flags.integer('offset', null, 0)
    const last = flags.integer('last', 10, 0, MAX_LAST_RECORDS)
    const limit = flags.integer('count', Number.POSITIVE_INFINITY, 1)
    const isCommitted = !flags.has('uncommitted')
    const printer = new Printer(io, flags.has('json') ? 'json' : flags.has('values') ? 'values' : 'table')

    const exitCode = await withCluster(flags, terminal, io, async (newSession) => {
      const all = (await describeTopic(newSession(), topic)).topic(topic).partitions.map(({ partition }) => partition)
      checkPartition(only, topic, all.length)
      if (offset !== null && only === -1 && all.length > 1) throw usageError('--offset needs the partition: -p N.')
      const reader = new TopicReader(newSession, topic, isCommitted, terminal)
      const bounds = await reader.bounds(only === -1 ? all : [only])
      let ranges = bounds.map((each) => toRange(each, offset, isCommitted))
      if (offset === null && !flags.has('from-beginning')) ranges = await lastRecords(reader, ranges, last)
      const isDone = (): boolean => printer.count >= limit || printer.isClosed
      try {
        for await (const records of reader.read(ranges)) {
          await printer.add(records, limit)
          if (isDone()) return EXIT.ok
        }
      } finally {
        await printer.flush()
      }
      if (isCommitted) tellOfOpenTransactions(bounds, terminal)
      if (!flags.has('follow')) {
        if (printer.count === 0 && last > 0)
          terminal.hint(`There are no ${isCommitted ? 'committed ' : ''}records to show.`)
        return EXIT.ok
      }
      for await (const records of followTopic(reader, ranges, only === -1, terminal)) {
        await printer.add(records, limit).finally(() => printer.flush())
        if (isDone()) break
      }
      return EXIT.ok
    })
    return io.interrupted.aborted ? EXIT.interrupted : exitCode
  },
})

function toRange({ partition, start, stableEnd, end }: Bounds, offset: number | null, isCommitted: boolean): Range {
  if (offset !== null && (offset < start || offset > end)) {
    const has = start === end ? `is empty, and its next offset is ${end}` : `has offsets ${start} to ${end - 1}`
    throw usageError(`There is no offset ${offset}: partition ${partition} ${has}.`)
  }
  return { partition, offset: offset ?? start, end: Math.max(offset ?? start, isCommitted ? stableEnd : end) }
}

function tellOfOpenTransactions(bounds: readonly Bounds[], terminal: Terminal): void {
  const held = bounds.find(({ stableEnd, end }) => stableEnd < end)
  if (held === undefined) return
  const where = `from offset ${held.stableEnd} of partition ${held.partition}`
  terminal.note(`An open transaction holds back the records ${where}. --uncommitted shows them.`)
}
