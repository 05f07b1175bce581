import { messageOf } from '../api/errors.ts'
import { type PropertiesOptions, toOptions } from '../config/properties/index.ts'
import { fromEnvironment, inOrder, type Setting, settingIf } from '../config/properties/sources.ts'
import type { Property } from '../config/properties/syntax.ts'
import { faultInTopicName } from '../config/settings.ts'
import { usageError } from './exit.ts'
import type { Flags } from './flags.ts'
import type { Io } from './io.ts'
import type { Terminal } from './terminal.ts'

export const CONNECTION_FLAGS = {
  brokers: { short: 'b', value: 'HOST:PORT,…', help: 'Where to start. Default: $KAFKA_BROKERS' },
  config: { short: 'F', value: 'FILE', help: 'Java or librdkafka properties. Default: $MILLRACE_CONFIG' },
  property: {
    short: 'X',
    value: 'KEY=VALUE',
    repeats: true,
    help: 'One property. Keep secrets in the file, or in variables such as $MILLRACE_X_SASL_PASSWORD',
  },
} as const

export const COMPRESSION_FLAG = { short: 'z', value: 'CODEC', help: 'none, gzip, snappy, lz4 or zstd' } as const

/** The longest that a timer waits. */
export const MAX_TIMEOUT_MS = 2 ** 31 - 1

export type Settings = Omit<PropertiesOptions, 'unused' | 'warnings'>

/** The producer's options. Later sources win: the environment, the file, `-X`, then `-b` and `-z`. */
export function readSettings(flags: Flags, terminal: Terminal, { env }: Io): Settings {
  let settings: Property[]
  let options: PropertiesOptions
  try {
    settings = inOrder([
      ...fromEnvironment(env, flags.text('config')),
      ...flags.all('property').map(fromFlag),
      ...settingIf('bootstrap.servers', flags.text('brokers'), '-b'),
      ...settingIf('compression.type', flags.text('compression'), '-z'),
    ])
    options = toOptions(settings, {})
  } catch (error) {
    throw usageError(messageOf(error))
  }
  for (const { name, reason } of options.unused) {
    const message = `${name} is not used. ${reason}`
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

/** The value of `-t`, which the command needs. */
export function readTopic(flags: Flags): string {
  const topic = flags.text('topic')
  const fault = topic === undefined ? 'Name the topic: -t TOPIC.' : faultInTopicName(topic)
  if (fault !== null) throw usageError(fault)
  return topic as string
}

const PROPERTY_NAMES: readonly (readonly [RegExp, string])[] = [
  [/remove the tls option/g, 'set security.protocol to PLAINTEXT or SASL_PLAINTEXT'],
  [/remove the sasl option/g, 'set security.protocol to PLAINTEXT or SSL'],
  [/([Ss])et the sasl option/g, '$1et security.protocol and the sasl.* properties'],
  [/the tls and sasl options/g, 'security.protocol'],
  [/([Tt])he (tls|sasl) option/g, '$1he $2.* properties'],
  [/\btls\.\* /g, 'ssl.* '],
  [/\btls\.ca\b/g, 'ssl.ca.location'],
  [/\btls\.cert\b/g, 'ssl.certificate.location'],
  [/\btls\.key\b/g, 'ssl.key.location'],
  [/\bdeliveryTimeoutMs\b/g, 'delivery.timeout.ms'],
  [/\bconnectTimeoutMs\b/g, 'socket.connection.setup.timeout.ms'],
  [/\bmaxBufferBytes\b/g, 'buffer.memory'],
]

/** The library's messages name its options. Here they are set as properties. */
export function inPropertyTerms(message: string): string {
  return PROPERTY_NAMES.reduce((text, [option, property]) => text.replace(option, property), message)
}

function fromFlag(text: string): Setting {
  const at = text.indexOf('=')
  // Not quoted, as it may be a secret that a space has cut from its name.
  if (at < 1) throw usageError('-X takes KEY=VALUE, such as -X acks=all.')
  return {
    name: text
      .slice(0, at)
      .trim()
      .replace(/^topic\./, ''),
    value: text.slice(at + 1).trim(),
    origin: '-X',
  }
}
