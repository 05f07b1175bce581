import { messageOf } from '../api/errors.ts'
import { type PropertiesOptions, toOptions } from '../config/properties/index.ts'
import { fromEnvironment, inOrder, type Setting, settingIf } from '../config/properties/sources.ts'
import type { Property } from '../config/properties/syntax.ts'
import { faultInTopicName } from '../config/settings.ts'
import { usageError } from './exit.ts'
import type { Flags } from './flags.ts'
import type { Io } from './io.ts'
import { answerToProperty } from './other-tools.ts'
import { inOwnTerms } from './own-terms.ts'
import type { Terminal } from './terminal.ts'
import { plural } from './units.ts'

export const CONNECTION_FLAGS = {
  brokers: {
    short: 'b',
    value: 'HOST:PORT,…',
    aliases: ['bootstrap-server', 'bootstrap-servers', 'broker-list'],
    help: 'Where to start. Default: $KAFKA_BROKERS',
  },
  config: {
    short: 'F',
    value: 'FILE',
    aliases: ['command-config', 'producer.config', 'consumer.config'],
    help: 'Java or librdkafka properties. Default: $MILLRACE_CONFIG',
  },
  property: {
    short: 'X',
    value: 'KEY=VALUE',
    repeats: true,
    aliases: ['command', 'producer', 'consumer', 'reader', 'formatter'].map((whose) => `${whose}-property`),
    help: 'One property. Keep secrets in the file, or in variables such as $MILLRACE_X_SASL_PASSWORD',
  },
} as const

export const COMPRESSION_FLAG = {
  short: 'z',
  value: 'CODEC',
  aliases: ['compression-codec'],
  help: 'none, gzip, snappy, lz4 or zstd',
} as const

const BROKER_NAMES = ['bootstrap.servers', 'metadata.broker.list']

/** The longest that a timer waits. */
export const MAX_TIMEOUT_MS = 2 ** 31 - 1

export const MAX_PARTITION = 2 ** 31 - 1

export type Settings = Omit<PropertiesOptions, 'unused' | 'warnings'>

/** The producer's options. Later sources win: the environment, the file, `-X`, then `-b` and `-z`. */
export function readSettings(flags: Flags, terminal: Terminal, { env }: Io): Settings {
  const typed = flags.all('property').map(fromFlag)
  let settings: Property[]
  let options: PropertiesOptions
  try {
    settings = inOrder([
      ...fromEnvironment(env, configPath(flags, terminal, env)),
      ...typed,
      ...settingIf('bootstrap.servers', flags.text('brokers'), '-b'),
      ...settingIf('compression.type', flags.text('compression'), '-z'),
    ])
    options = toOptions(settings, {})
  } catch (error) {
    throw usageError(inOwnTerms(messageOf(error)))
  }
  for (const { name, reason } of options.unused) {
    const message = `${name} is not used. ${inOwnTerms(reason)}`
    // A file may be shared with other programs. What was typed for this one must not be passed over.
    const wasTyped = settings.some((setting) => setting.name === name && setting.origin === '-X')
    if (wasTyped && /no such setting/.test(reason)) throw usageError(message)
    terminal.note(message)
  }
  // Typed or in a variable, librdkafka's names say nothing about who placed the keys before.
  for (const warning of options.warnings) {
    if (settings.some(({ name, origin }) => warning.startsWith(`${name} `) && !/^[-$]/.test(origin ?? '')))
      terminal.note(warning)
  }
  if (!options.brokers) throw usageError('Say where Kafka is: -b HOST:PORT, $KAFKA_BROKERS, or -F with a file.')
  return { ...options }
}

/** Whether anything says where Kafka is, or may. */
export function namesCluster(flags: Flags, { env }: Io): boolean {
  return Object.keys(CONNECTION_FLAGS).some((name) => flags.has(name)) || fromEnvironment(env).length > 0
}

/** kcat's file may hold the login of another cluster, so it is read only when nothing else says where Kafka is. */
function configPath(flags: Flags, terminal: Terminal, env: Io['env']): string | undefined {
  const path = flags.text('config') ?? (env.MILLRACE_CONFIG || undefined)
  if (path !== undefined || !env.KCAT_CONFIG) return path
  const namesBrokers =
    flags.has('brokers') ||
    [...fromEnvironment(env), ...flags.all('property').map(fromFlag)].some(({ name }) => BROKER_NAMES.includes(name))
  if (!namesBrokers) return env.KCAT_CONFIG
  terminal.note('$KCAT_CONFIG is not read when the brokers are named elsewhere. To use it, give -F "$KCAT_CONFIG".')
  return undefined
}

/** The value of `-t`, or else the one operand. The command needs it. */
export function readTopic(flags: Flags, operands: readonly string[] = []): string {
  const [topic, another] = [...flags.all('topic'), ...operands] as (string | undefined)[]
  if (another !== undefined) throw usageError('Name one topic, and give everything else with its flag.')
  const fault = topic === undefined ? 'Name the topic: -t TOPIC.' : faultInTopicName(topic)
  if (fault !== null) throw usageError(fault)
  return topic as string
}

export function checkPartition(partition: number, topic: string, partitionCount: number): void {
  if (partition < partitionCount) return
  throw usageError(
    `There is no partition ${partition}: topic ${topic} has ${plural(partitionCount, 'partition')}, from 0.`,
  )
}

function fromFlag(text: string): Setting {
  const at = text.indexOf('=')
  // Not quoted, as it may be a secret that a space has cut from its name.
  if (at < 1) throw usageError('-X takes KEY=VALUE, such as -X acks=all.')
  // kcat takes a topic's properties with a prefix. A few of librdkafka's own names begin the same way.
  const name = text
    .slice(0, at)
    .trim()
    .replace(/^topic\.(?!metadata\.|blacklist)/, '')
  const answer = answerToProperty(name)
  if (answer !== undefined) throw usageError(`${name} is another tool's property. ${answer}`)
  return { name, value: text.slice(at + 1).trim(), origin: '-X' }
}
