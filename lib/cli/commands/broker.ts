import { once } from 'node:events'
import { isIP } from 'node:net'
import { messageOf } from '../../api/errors.ts'
import { faultInTopicName } from '../../config/settings.ts'
import { defineCommand } from '../command.ts'
import { CommandError, EXIT, usageError } from '../exit.ts'
import { plural, quoted } from '../units.ts'

const MIB = 1024 * 1024
const MAX_PORT = 65_535
const MAX_PARTITIONS = 100_000
const MAX_LATENCY_MS = 600_000
const EVERY_ADDRESS = /^(0\.0\.0\.0|[0:]+)$/
const LOOPBACK = /^(localhost|127\.[\d.]+|::1)$/

export const broker = defineCommand({
  summary: 'Run a Kafka cluster in memory, for development',
  usage: '[--port PORT] [FLAGS]',
  flags: {
    port: { value: 'PORT', help: 'Further brokers count up from it. 0 takes free ones. Default: 9092' },
    host: { value: 'HOST', help: 'The address to listen on. Default: 127.0.0.1' },
    advertise: { value: 'HOST', help: 'The name by which clients are told to connect. Default: --host' },
    nodes: { value: 'N', help: 'How many brokers. Default: 1' },
    topic: { short: 't', value: 'NAME[:N]', repeats: true, help: 'A topic to start with, and its partitions' },
    partitions: { value: 'N', help: 'For other topics, which are created at first use. Default: 1' },
    'retention-mib': { value: 'N', help: "Each partition's oldest records are dropped above this. Default: 64" },
    'latency-ms': { value: 'N', help: 'Delays every reply, as distance does. Default: 0' },
    profile: { value: 'NAME', help: 'What to imitate: 4.4, 4.3, 3.9, 2.8, 1.0 or event-hubs. Default: 4.3' },
  },
  examples: ['millrace broker', 'millrace broker --port 19092 --nodes 3 -t orders:6 -t audit'],

  async run(flags, terminal, io) {
    const brokers = flags.integer('nodes', 1, 1, 100)
    const port = flags.integer('port', 9092, 0, MAX_PORT - brokers + 1)
    const partitions = flags.integer('partitions', 1, 1, MAX_PARTITIONS)
    const retentionMib = flags.integer('retention-mib', 64, 1, 4096)
    const profile = flags.oneOf('profile', ['4.4', '4.3', '3.9', '2.8', '1.0', 'event-hubs'] as const)
    const latencyMs = flags.integer('latency-ms', 0, 0, MAX_LATENCY_MS)
    const host = readHost('--host', flags.text('host') ?? '127.0.0.1')
    const advertised = readHost('--advertise', flags.text('advertise') ?? host)
    if (EVERY_ADDRESS.test(advertised)) {
      throw usageError(
        `Clients cannot be told to connect to ${advertised}. Add --advertise with a name that they can reach.`,
      )
    }
    const topics = Object.fromEntries(flags.all('topic').map((text) => readTopicSpec(text, partitions)))
    const { startCluster } = await import('../../testing/index.ts')
    const options = {
      brokers,
      host,
      port,
      topics,
      profile,
      topicDefaults: { partitions },
      retentionBytes: retentionMib * MIB,
    }
    const cluster = await startCluster(options).catch((error) => {
      const remedy = /EADDRINUSE|EACCES/.test(messageOf(error))
        ? 'Stop what is using it, or give another --port.'
        : 'Give --host an address of this machine.'
      throw new CommandError(EXIT.unavailable, messageOf(error).replace(/Check the host.*/, remedy))
    })
    for (let id = 1; id <= brokers; id++) cluster.advertise(id, { host: advertised })
    cluster.setLatency(latencyMs)
    // Some clients report the refusal only as a fatal error.
    cluster.onRequest(({ api, connection }) => {
      if (api !== 'ConsumerGroupHeartbeat') return
      terminal.note(
        `Connection ${connection.id} wants KIP-848's consumer groups, which are not served. Set group.protocol=classic.`,
      )
    })
    const stopTelling = cluster.onClose(({ broker, id }, reason) => {
      terminal.note(`Broker ${broker} closed connection ${id}, because ${reason}.`)
    })

    const addresses = cluster.brokers.join()
    terminal.print(`Listening on ${addresses}, with ${plural(brokers, 'broker')}. Ctrl-C stops it.`)
    terminal.print(`Records are kept in memory only: the last ${retentionMib} MiB of each partition.`)
    if (!LOOPBACK.test(host))
      terminal.note(`There is no login: whoever can reach ${host} can read and delete every record.`)
    terminal.print(`Try: echo hello | millrace produce -b ${cluster.brokers[0]} -t greetings`)
    terminal.printJson({ brokers: addresses })
    const progress = (): string =>
      [
        plural(cluster.connections().length, 'connection'),
        plural(cluster.topics.length, 'topic'),
        plural(cluster.requestCount('Produce'), 'produce request'),
      ].join(', ')
    if (!io.interrupted.aborted) await terminal.withProgress(progress, once(io.interrupted, 'abort'))
    stopTelling()
    await cluster.close()
    return EXIT.ok
  },
})

function readHost(flag: string, text: string): string {
  const host = text.replace(/^\[(.*)\]$/, '$1')
  if (isIP(host) !== 0 || /^[\w.-]{1,253}$/.test(host)) return host
  throw usageError(`${flag} takes a name or an IP address, with no port, not ${quoted(text)}. The port goes in --port.`)
}

function readTopicSpec(text: string, usualPartitions: number): [name: string, partitions: number] {
  const [, name, count] = /^(.*?)(?::(\d+))?$/s.exec(text) as string[]
  const partitions = count === undefined ? usualPartitions : Number(count)
  const isInRange = partitions >= 1 && partitions <= MAX_PARTITIONS
  const fault = faultInTopicName(name) ?? (isInRange ? null : 'A topic has from 1 to 100,000 partitions.')
  if (fault !== null) throw usageError(`-t takes NAME or NAME:PARTITIONS, not ${quoted(text)}. ${fault}`)
  return [name, partitions]
}
