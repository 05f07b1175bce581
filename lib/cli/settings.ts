import { readFileSync, statSync } from 'node:fs'
import { messageOf } from '../api/errors.ts'
import { parseProperties } from '../config/properties/syntax.ts'
import { faultInTopicName } from '../config/settings.ts'
import { optionsFromProperties, type PropertiesOptions } from '../index.ts'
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

export type Settings = Omit<PropertiesOptions, 'unused'>

interface Setting {
  readonly name: string
  readonly value: string
  /** Where it was given, for messages. */
  readonly origin: string
}

const ENV_PREFIX = 'MILLRACE_X_'
const MAX_FILE_BYTES = 1024 * 1024

/** The producer's options. Later sources win: the environment, the file, `-X`, then `-b` and `-z`. */
export function readSettings(flags: Flags, terminal: Terminal, { env }: Io): Settings {
  const all = [
    ...given('bootstrap.servers', env.KAFKA_BROKERS || undefined, '$KAFKA_BROKERS'),
    ...Object.keys(env)
      .filter((name) => name.startsWith(ENV_PREFIX))
      .flatMap((name) => given(name.slice(ENV_PREFIX.length).toLowerCase().replace(/_/g, '.'), env[name], `$${name}`)),
    ...fromFile(flags.text('config') ?? (env.MILLRACE_CONFIG || undefined)),
    ...flags.all('property').map(fromFlag),
    ...given('bootstrap.servers', flags.text('brokers'), '-b'),
    ...given('compression.type', flags.text('compression'), '-z'),
  ]
  const settings = all.filter((setting) => setting === all.findLast(({ name }) => name === setting.name))
  // Each is one line of the text, so a line number in a message leads back to where it was given.
  const locate = (message: string): string =>
    message.replace(/\b[Ll]ine (\d+)( of the properties)?/g, (whole, line) => settings[line - 1]?.origin ?? whole)

  let options: PropertiesOptions
  try {
    options = optionsFromProperties(settings.map(({ name, value }) => `${escaped(name)}=${escaped(value)}`).join('\n'))
  } catch (error) {
    throw usageError(locate(messageOf(error)))
  }
  for (const { name, reason } of options.unused) {
    const message = locate(`${name} is not used. ${reason}`)
    // A file may be shared with other programs. What was typed for this one must not be passed over.
    const wasTyped = settings.some((setting) => setting.name === name && setting.origin === '-X')
    if (wasTyped && /no such setting/.test(reason)) throw usageError(message)
    terminal.note(message)
  }
  if (!options.brokers) throw usageError('Say where Kafka is: -b HOST:PORT, $KAFKA_BROKERS, or -F with a file.')
  return { ...options }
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

function given(name: string, value: string | undefined, origin: string): Setting[] {
  return value === undefined ? [] : [{ name, value, origin }]
}

function fromFile(path: string | undefined): Setting[] {
  if (path === undefined) return []
  try {
    const stats = statSync(path)
    if (stats.size > MAX_FILE_BYTES || stats.isCharacterDevice()) throw new Error('it is not a file of 1 MiB or less')
    return parseProperties(readFileSync(path)).map(({ name, value, line }) => ({
      name,
      value,
      origin: `${path}, line ${line}`,
    }))
  } catch (error) {
    throw usageError(`Cannot read the properties in ${path}: ${messageOf(error)}`)
  }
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
    value: text.slice(at + 1),
    origin: '-X',
  }
}

function escaped(text: string): string {
  return text.replace(/[^\w.+/-]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`)
}
