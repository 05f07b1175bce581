import { type AdminSession, Description, ensureTopics } from '../../admin/index.ts'
import { defineTopic } from '../../index.ts'
import { TIMEOUT_FLAG, withCluster } from '../cluster.ts'
import { defineCommand } from '../command.ts'
import { EXIT, type ExitCode, usageError } from '../exit.ts'
import type { Flags } from '../flags.ts'
import { inOwnTerms } from '../own-terms.ts'
import { CONNECTION_FLAGS, MAX_PARTITION, readTopic } from '../settings.ts'
import type { Terminal } from '../terminal.ts'
import { showTopic } from '../topics/show-topic.ts'
import { plural, quoted } from '../units.ts'

const CREATE_FLAGS = ['partitions', 'replication-factor', 'set'] as const

export const topics = defineCommand({
  summary: 'List topics, describe one, or create one',
  usage: '[describe TOPIC | create TOPIC] -b BROKERS [FLAGS]',
  takesOperands: true,
  flags: {
    ...CONNECTION_FLAGS,
    topic: { short: 't', value: 'TOPIC', help: 'Another way to name the topic' },
    internal: { help: "List Kafka's own topics too" },
    partitions: { short: 'p', value: 'N', help: "For create. Default: the broker's" },
    'replication-factor': { short: 'r', value: 'N', aliases: ['replicas'], help: "For create. Default: the broker's" },
    set: { value: 'KEY=VALUE', repeats: true, help: 'For create: a setting, such as cleanup.policy=compact' },
    'timeout-ms': TIMEOUT_FLAG,
  },
  examples: [
    'millrace topics -b localhost:9092',
    'millrace topics create orders -b localhost:9092 --partitions 6',
    'millrace topics describe orders -b localhost:9092',
  ],

  run(flags, terminal, io) {
    const [verb = flags.has('topic') ? 'describe' : 'list', ...names] = flags.operands
    if (!['list', 'describe', 'create'].includes(verb)) {
      throw usageError(`topics can list, describe TOPIC and create TOPIC, but not ${quoted(verb)}.`)
    }
    if (verb === 'create' && flags.text('config')?.includes('='))
      throw usageError("Give a topic's setting with --set KEY=VALUE.")
    const stray = CREATE_FLAGS.find((name) => flags.has(name))
    if (stray && verb !== 'create') throw usageError(`--${stray} is for topics create.`)
    if (verb === 'list' && (names.length > 0 || flags.has('topic'))) {
      throw usageError('topics list shows them all. For one, use topics describe TOPIC.')
    }
    const task =
      verb === 'list' ? listing(flags.has('internal')) : (verb === 'create' ? creating : describing)(flags, names)
    return withCluster(flags, terminal, io, (newSession) => task(newSession(), terminal))
  },
})

type Task = (session: AdminSession, terminal: Terminal) => Promise<ExitCode>

function listing(showsInternal: boolean): Task {
  return async (session, terminal) => {
    const { response } = (await Description.of(session, null)).reply
    const listed = response.topics
      .filter(({ isInternal }) => showsInternal || !isInternal)
      .sort((one, other) => (one.name < other.name ? -1 : 1))
      .map(({ name, partitions }) => ({
        name,
        partitions: partitions.length,
        replicationFactor: partitions[0]?.replicas.length ?? 0,
        leaderless: partitions.filter(({ leaderId }) => leaderId < 0).length,
        underReplicated: partitions.filter((each) => each.inSyncReplicas.length < each.replicas.length).length,
      }))
    terminal.printJson({ topics: listed })
    if (listed.length === 0) terminal.hint('There are no topics that this account may see.')
    else {
      const rows = listed.map(({ name, partitions, replicationFactor, leaderless, underReplicated }) => {
        const faults = [
          leaderless > 0 && `${plural(leaderless, 'partition')} with no leader`,
          underReplicated > 0 && `${plural(underReplicated, 'partition')} short of replicas`,
        ]
        return [name, partitions, replicationFactor, faults.filter(Boolean).join(', ')]
      })
      terminal.printTable([['TOPIC', 'PARTITIONS', 'REPLICAS', ''], ...rows])
    }
    return EXIT.ok
  }
}

function describing(flags: Flags, names: readonly string[]): Task {
  const topic = readTopic(flags, names)
  return (session, terminal) => showTopic(session, topic, terminal).then(() => EXIT.ok)
}

function creating(flags: Flags, names: readonly string[]): Task {
  const topic = readTopic(flags, names)
  const settings = flags.all('set').map((text) => {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? []
    if (name === undefined) throw usageError('--set takes KEY=VALUE, such as --set cleanup.policy=compact.')
    return [name, value]
  })
  const definition = defineTopic(topic, {
    partitions: flags.integer('partitions', undefined, 1, MAX_PARTITION),
    replicationFactor: flags.integer('replication-factor', undefined, 1, 2 ** 15 - 1),
    config: Object.fromEntries(settings),
  })
  return async (session, terminal) => {
    // Not retried, so that a wrong address fails at once.
    await Description.of(session, [])
    const { created, drift } = await ensureTopics(session, [definition])
    const exitCode = drift.length > 0 ? EXIT.failed : EXIT.ok
    terminal.printJson({ topic, created: created.length > 0, drift, exitCode })
    terminal.print(created.length > 0 ? `Created topic ${topic}.` : `Topic ${topic} exists already, and is unchanged.`)
    for (const { setting, wanted, actual } of drift) {
      terminal.error(`It has ${inOwnTerms(setting)} ${actual ?? 'unset'}, not ${wanted}.`)
    }
    return exitCode
  }
}
