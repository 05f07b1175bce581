// For the commands that only look at a cluster.

import type { BrokerEndpoint } from '../../protocol/api/api.ts'
import { EARLIEST, LATEST, LIST_OFFSETS } from '../../protocol/api/list-offsets.ts'
import * as Kafka from '../../protocol/error-codes.ts'
import { type AdminSession, Description } from '../admin/index.ts'
import { brokerError, leaderlessError } from '../core/engine.ts'
import { Producer, ProducerError } from '../index.ts'
import { adminSessionOf } from '../producer/producer.ts'
import { DOCTOR_ADVICE } from './connect.ts'
import { CommandError, EXIT, type ExitCode } from './exit.ts'
import type { Flags } from './flags.ts'
import type { Io } from './io.ts'
import { inOwnTerms } from './own-terms.ts'
import { MAX_TIMEOUT_MS, readSettings } from './settings.ts'
import type { Terminal } from './terminal.ts'

export const TIMEOUT_FLAG = { value: 'N', help: 'How long a fault that may pass is retried. Default: 30000' } as const

/** Gives a session with a time limit of its own, for one step. */
export type NewSession = () => AdminSession

/** Ctrl-C closes the connections, so that whatever `work` waits for fails. */
export async function withCluster(
  flags: Flags,
  terminal: Terminal,
  io: Io,
  work: (newSession: NewSession) => Promise<ExitCode>,
): Promise<ExitCode> {
  const timeoutMs = flags.integer('timeout-ms', 30_000, 1, MAX_TIMEOUT_MS)
  const { transactionalId: _, ...settings } = readSettings(flags, terminal, io)
  const producer = new Producer({ ...settings, telemetry: false })
  const close = (): Promise<void> => producer.close({ timeoutMs: 0 })
  io.interrupted.addEventListener('abort', close)
  try {
    return await work(() => adminSessionOf(producer, timeoutMs))
  } catch (error) {
    if (!(error instanceof ProducerError) || error.code === 'INVALID_CONFIG') throw error
    if (io.interrupted.aborted) return EXIT.interrupted
    const advice = error.code === 'CONNECTION_FAILED' ? `\n${DOCTOR_ADVICE}` : ''
    throw new CommandError(EXIT.unavailable, inOwnTerms(error.message) + advice)
  } finally {
    io.interrupted.removeEventListener('abort', close)
    await close()
  }
}

/** A wrong address or name fails at once. Only a topic that is still electing its leaders is waited for. */
export async function describeTopic(session: AdminSession, topic: string): Promise<Description> {
  let first: Description | undefined = await Description.of(session, [topic])
  if (first.lacks(topic)) {
    throw new CommandError(EXIT.unavailable, `Topic ${topic} does not exist. \`millrace topics\` lists those that do.`)
  }
  return session.retrying(async () => {
    const description = first ?? (await Description.of(session, [topic]))
    first = undefined
    description.topic(topic)
    return description
  })
}

/** Throws if one has no leader. */
export function byLeader<Item extends { readonly partition: number }>(
  description: Description,
  topic: string,
  items: readonly Item[],
): Map<BrokerEndpoint, Item[]> {
  const { partitions } = description.topic(topic)
  const led = new Map<BrokerEndpoint, Item[]>()
  for (const item of items) {
    const leader = description.broker(partitions[item.partition]?.leaderId)
    if (leader === undefined) throw leaderlessError(topic, item.partition)
    if (led.get(leader)?.push(item) === undefined) led.set(leader, [item])
  }
  return led
}

/** The offsets of one partition. */
export interface Bounds {
  readonly partition: number
  start: number
  /** Where the oldest open transaction begins, or else `end`. */
  stableEnd: number
  end: number
}

const QUESTIONS = [
  ['start', EARLIEST, false],
  ['stableEnd', LATEST, true],
  ['end', LATEST, false],
] as const

export async function listBounds(
  session: AdminSession,
  description: Description,
  topic: string,
  partitions: readonly number[],
): Promise<Bounds[]> {
  const bounds = partitions.map((partition) => ({ partition, start: 0, stableEnd: 0, end: 0 }))
  const listings = Array.from(byLeader(description, topic, bounds), async ([to, led]) => {
    for (const [field, timestamp, readCommitted] of QUESTIONS) {
      const topics = [{ name: topic, partitions: led.map(({ partition }) => ({ partition, timestamp })) }]
      const { response, broker } = await session.ask({ api: LIST_OFFSETS, request: { readCommitted, topics }, to })
      const listed = new Map(response.topics[0]?.partitions.map((each) => [each.partition, each]))
      for (const each of led) {
        const { errorCode = Kafka.UNKNOWN_TOPIC_OR_PARTITION, offset } = listed.get(each.partition) ?? {}
        if (errorCode !== Kafka.NONE) throw brokerError(broker, `to list the offsets of topic ${topic}`, errorCode)
        each[field] = Number(offset)
      }
    }
  })
  await Promise.all(listings)
  return bounds
}
