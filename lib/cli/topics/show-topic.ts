import { type AdminSession, Description, describeConfigs } from '../../admin/index.ts'
import { ProducerError } from '../../index.ts'
import { type Bounds, describeTopic, listBounds } from '../cluster.ts'
import { inOwnTerms } from '../own-terms.ts'
import type { Terminal } from '../terminal.ts'

/** Those that decide whether a record is taken, and what becomes of it. */
const SETTINGS = [
  'max.message.bytes',
  'min.insync.replicas',
  'cleanup.policy',
  'retention.ms',
  'retention.bytes',
  'compression.type',
  'message.timestamp.type',
  'message.timestamp.before.max.ms',
  'message.timestamp.after.max.ms',
]
/** A broker that is down must not hold up the description of the rest. */
const OFFSET_ATTEMPTS = 5

/** Shows as much as can be had: a topic is often looked at because part of it is down. */
export async function showTopic(session: AdminSession, topic: string, terminal: Terminal): Promise<void> {
  const first = await describeTopic(session, topic)
  const settings = await readSettings(session, topic, terminal)
  const [description, bounds] = await readBounds(session, first, topic, terminal)
  const partitions = description.topic(topic).partitions.map(({ partition, leaderId, replicas, inSyncReplicas }) => ({
    partition,
    leader: leaderId < 0 ? null : leaderId,
    replicas,
    inSyncReplicas,
    startOffset: bounds.get(partition)?.start ?? null,
    stableOffset: bounds.get(partition)?.stableEnd ?? null,
    endOffset: bounds.get(partition)?.end ?? null,
  }))
  terminal.printJson({ topic, partitions, settings, warnings: terminal.warnings })
  terminal.printTable([
    ['PARTITION', 'LEADER', 'REPLICAS', 'IN SYNC', 'START', 'END', ''],
    ...partitions.map(({ partition, leader, replicas, inSyncReplicas, startOffset, stableOffset, endOffset }) => [
      partition,
      leader ?? 'none',
      replicas.join(),
      inSyncReplicas.join(),
      startOffset ?? '?',
      endOffset ?? '?',
      stableOffset === endOffset ? '' : `a transaction is open from ${stableOffset}`,
    ]),
  ])
  if (settings === null) return
  terminal.print('')
  terminal.printTable(Object.entries(settings))
}

async function readSettings(
  session: AdminSession,
  topic: string,
  terminal: Terminal,
): Promise<Record<string, string> | null> {
  const configs = (await describeConfigs(session, [topic], SETTINGS)).get(topic) ?? []
  if (configs instanceof ProducerError) {
    terminal.note(configs.message)
    return null
  }
  const known = SETTINGS.flatMap((setting) => configs.filter(({ name }) => name === setting))
  return Object.fromEntries(known.map(({ name, value }) => [name, value ?? '']))
}

async function readBounds(
  session: AdminSession,
  first: Description,
  topic: string,
  terminal: Terminal,
): Promise<[Description, Map<number, Bounds>]> {
  let description = first
  let attempts = 0
  const bounds = await session.retrying(async () => {
    if (attempts++ > 0) description = await Description.of(session, [topic])
    const { partitions } = description.topic(topic)
    const leaders = [...new Set(partitions.map(({ leaderId }) => leaderId))].filter((id) => description.broker(id))
    const listings = leaders.map((id) => {
      const led = partitions.filter(({ leaderId }) => leaderId === id).map(({ partition }) => partition)
      return listBounds(session, description, topic, led).catch((error: ProducerError) => {
        const isRefusal = error.kafkaCode !== undefined
        if (error.code === 'CLOSED' || (isRefusal && error.retriable && attempts < OFFSET_ATTEMPTS)) throw error
        terminal.note(inOwnTerms(error.message))
        return []
      })
    })
    return (await Promise.all(listings)).flat()
  })
  return [description, new Map(bounds.map((each) => [each.partition, each]))]
}
