import type { ProducerOptions } from '../../api/options.ts'
import { choice, decimal, flag, type Sheet, unquoted } from './sheet.ts'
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
  return { codec, level: decimal(level) }
}

function readPartitioner(sheet: Sheet, property: Property): Tuning['partitioner'] {
  if (property.name === 'partitioner') return choice(property, PARTITIONERS)
  const className = unquoted(property).replace(/^org\.apache\.kafka\.clients\.producer\.(internals\.)?/, '')
  if (className === 'DefaultPartitioner') return 'murmur2'
  if (className === 'RoundRobinPartitioner') return 'round-robin'
  return sheet.setAside(
    property,
    'A Java class cannot run here, so keys may land elsewhere. Set the partitioner option.',
  )
}
