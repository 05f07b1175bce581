import type { ProducerOptions } from '../../api/options.ts'
import { badProperty, choice, decimal, flag, type Sheet, unquoted } from './sheet.ts'
import type { Property } from './syntax.ts'

type Tuning = Partial<ProducerOptions>

/** Each option that is a positive number, with its name in Java and then any other in librdkafka. */
const AMOUNTS = {
  batchBytes: ['batch.size'],
  maxRequestBytes: ['max.request.size', 'message.max.bytes'],
  maxBufferBytes: ['buffer.memory', 'queue.buffering.max.kbytes'],
  requestTimeoutMs: ['request.timeout.ms'],
  connectTimeoutMs: ['socket.connection.setup.timeout.ms'],
  maxIdleMs: ['connections.max.idle.ms'],
  metadataMaxAgeMs: ['metadata.max.age.ms'],
  transactionTimeoutMs: ['transaction.timeout.ms'],
} as const

/** librdkafka's files often have a million, meaning no limit. */
const MAX_IN_FLIGHT = 1000

const PARTITIONERS = {
  consistent: 'crc32',
  consistent_random: 'crc32',
  murmur2: 'murmur2',
  murmur2_random: 'murmur2',
  fnv1a: 'fnv1a',
  fnv1a_random: 'fnv1a',
  random: 'random',
} as const

/** Names that librdkafka has and Java's client does not. */
const LIBRDKAFKA_NAMES = new RegExp(
  `^(${[
    'metadata.broker.list|request.required.acks|compression.(codec|level)|batch.num.messages|max.in.flight',
    'queue.buffering..*|message.(timeout.ms|max.bytes|send.max.retries)|enable.ssl..*|socket.(keepalive|nagle)..*',
    'sasl.(mechanisms|username|password|kerberos.(keytab|principal)|oauthbearer.(method|client.(id|secret)))',
    'ssl.(ca|certificate|key|crl).(location|pem)',
  ].join('|')})$`,
)

/** What the file's author would not expect, though nothing in the file is at fault. */
export function warningsFor(properties: readonly Property[]): string[] {
  const named = properties.filter(({ value }) => value !== '').map(({ name }) => name)
  const telltale = named.find((name) => LIBRDKAFKA_NAMES.test(name))
  if (telltale === undefined || named.some((name) => /^partitioner(\.class|\.ignore\.keys)?$/.test(name))) return []
  return [
    `${telltale} is librdkafka's name, and no partitioner is set. Millrace places keys as Java does, so keys that librdkafka placed will move to other partitions. Set partitioner=consistent_random to keep them, or partitioner=murmur2_random for Java's way.`,
  ]
}

/** The options that are neither addresses nor security. Their ranges are left for the producer to check. */
export function readTuning(sheet: Sheet): Tuning {
  const options: Tuning = {}
  function read<Name extends keyof Tuning>(
    option: Name,
    names: readonly string[],
    convert: (property: Property) => Tuning[Name],
  ): void {
    const property = sheet.take(...names)
    const value = property && convert(property)
    if (value !== undefined) options[option] = value
  }

  read('clientId', ['client.id'], unquoted)
  read('transactionalId', ['transactional.id'], unquoted)
  read('acks', ['acks', 'request.required.acks'], (acks) =>
    choice(acks, { all: 'all', '-1': 'all', 0: 0, 1: 1 } as const),
  )
  read('idempotent', ['enable.idempotence'], flag)
  read('autoCreateTopics', ['allow.auto.create.topics'], flag)
  read('lingerMs', ['linger.ms', 'queue.buffering.max.ms'], (linger) => Math.ceil(decimal(linger)))
  // To librdkafka, 0 means no deadline.
  read('deliveryTimeoutMs', ['delivery.timeout.ms', 'message.timeout.ms'], (timeout) => decimal(timeout) || Infinity)
  read('compression', ['compression.type', 'compression.codec'], (codec) => readCompression(sheet, codec))
  read('partitioner', ['partitioner', 'partitioner.class'], (partitioner) => readPartitioner(sheet, partitioner))
  // As in Java, a partitioner that is named goes first.
  if (options.partitioner === undefined)
    read('partitioner', ['partitioner.ignore.keys'], (each) => (flag(each) ? 'sticky' : undefined))
  const rackAware = sheet.take('partitioner.rack.aware')
  if (rackAware && flag(rackAware)) {
    read('clientRack', ['client.rack'], unquoted)
    if (options.clientRack === undefined) throw badProperty(rackAware, 'needs client.rack')
  }
  read('telemetry', ['enable.metrics.push'], flag)
  read('maxInFlight', ['max.in.flight.requests.per.connection', 'max.in.flight'], (count) =>
    decimal(count) <= MAX_IN_FLIGHT ? decimal(count) : sheet.setAside(count, `The most is ${MAX_IN_FLIGHT}.`),
  )
  for (const option of Object.keys(AMOUNTS) as (keyof typeof AMOUNTS)[]) {
    read(option, AMOUNTS[option], (property) => {
      const amount = decimal(property) * (property.name.endsWith('kbytes') ? 1024 : 1)
      return amount > 0 ? amount : sheet.setAside(property, `${option} cannot be turned off, so it keeps its default.`)
    })
  }
  // Under either name, Java and librdkafka also refuse a record that is larger before compression.
  if (typeof options.maxRequestBytes === 'number') options.maxRecordBytes = options.maxRequestBytes
  return options
}

function readCompression(sheet: Sheet, property: Property): Tuning['compression'] {
  const codec = choice(property, { none: 'none', gzip: 'gzip', snappy: 'snappy', lz4: 'lz4', zstd: 'zstd' } as const)
  if (codec !== 'gzip' && codec !== 'zstd') return codec
  const level = sheet.take(`compression.${codec}.level`, 'compression.level')
  // -1 asks for the codec's default, except under Java's name for zstd, where it is a level.
  if (!level || (decimal(level) === -1 && level.name !== 'compression.zstd.level')) return codec
  // Level 0 is zstd's default, and has gzip store its input as it is. librdkafka takes up to 12 for gzip, meaning its best.
  if (decimal(level) === 0) return codec === 'gzip' ? 'none' : codec
  const isBest = codec === 'gzip' && level.name === 'compression.level' && decimal(level) <= 12
  return { codec, level: isBest ? Math.min(decimal(level), 9) : decimal(level) }
}

function readPartitioner(sheet: Sheet, property: Property): Tuning['partitioner'] {
  if (property.name === 'partitioner') return choice(property, PARTITIONERS)
  const className = unquoted(property).replace(/^org\.apache\.kafka\.clients\.producer\.(internals\.)?/, '')
  if (className === 'DefaultPartitioner') return 'murmur2'
  if (className === 'UniformStickyPartitioner') return 'sticky'
  if (className === 'RoundRobinPartitioner') return 'round-robin'
  return sheet.setAside(
    property,
    'A Java class cannot run here, so keys may land elsewhere. Set the partitioner option.',
  )
}
