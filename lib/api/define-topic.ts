import { isFields, kindOf, OptionReader } from '../config/option-reader.ts'
import { faultInTopicName, TOPIC_OPTIONS } from '../config/settings.ts'
import { invalidConfig } from './errors.ts'
import type { Serializer } from './options.ts'
import type { Bytes } from './records.ts'
import { DEFINITION, type TopicDefinition } from './topic-definition.ts'

/** The options of `defineTopic`. All but the serializers are for `ensureTopics`. */
export interface DefineTopicOptions<Key = Bytes, Value = Bytes> {
  /** Needed unless keys are strings or bytes. */
  key?: Serializer<Key> | undefined
  /** Needed unless values are strings or bytes. */
  value?: Serializer<Value> | undefined
  /** Default: the broker's `num.partitions`. */
  partitions?: number | undefined
  /** Default: the broker's `default.replication.factor`. */
  replicationFactor?: number | undefined
  /** Kafka's topic settings, such as `cleanup.policy`. */
  config?: Readonly<Record<string, string | number | boolean>> | undefined
}

type NeedsSerializer<Name extends string, Field> = [Field] extends [Bytes] ? unknown : Record<Name, object>

const ADVICE = {
  ...Object.fromEntries(
    [...TOPIC_OPTIONS, 'priority'].map((name) => [
      name,
      "It belongs in the producer's topics option, under this name.",
    ]),
  ),
  serializers: 'Give the serializers as key and value.',
  numPartitions: 'Did you mean partitions?',
  configEntries: 'Did you mean config? It is an object of values by name.',
}

/** A topic of strings or bytes, with the broker's default settings. */
export function defineTopic<Key extends Bytes = Bytes, Value extends Bytes = Bytes>(
  name: string,
): TopicDefinition<Key, Value>
/**
 * A topic's name, types, serializers and settings in one value, which goes wherever a topic's name does. Its serializers
 * replace the producer's. It connects to nothing.
 *
 * ```ts
 * const orders = defineTopic<string, Order>('orders', { value: json, partitions: 12 })
 * await producer.send({ topic: orders, key: 'o-17', value: { total: 42 } })
 * ```
 */
export function defineTopic<Key = Bytes, Value = Bytes>(
  name: string,
  options: DefineTopicOptions<Key, Value> & NeedsSerializer<'key', Key> & NeedsSerializer<'value', Value>,
): TopicDefinition<Key, Value>
export function defineTopic(name: string, options: unknown = {}): TopicDefinition<unknown, unknown> {
  if (typeof name !== 'string') throw invalidConfig(`defineTopic takes the topic's name first, not ${kindOf(name)}.`)
  const fault = faultInTopicName(name)
  if (fault !== null) throw invalidConfig(fault)
  const read = new OptionReader(options, '', ['key', 'value', 'partitions', 'replicationFactor', 'config'], ADVICE)
  const definition = {
    name,
    serializers: Object.freeze({ key: readSerializer(read, 'key'), value: readSerializer(read, 'value') }),
    partitions: read.integer('partitions', undefined, 1, 2 ** 31 - 1),
    replicationFactor: read.integer('replicationFactor', undefined, 1, 2 ** 15 - 1),
    config: Object.freeze(readConfig(read)),
    toString: (): string => name,
    [DEFINITION]: true,
  }
  return Object.freeze(definition)
}

function readSerializer(read: OptionReader, name: string): Serializer<unknown> | undefined {
  if (read.raw(name) instanceof Promise) read.refuse(name, 'a function', ' Await it first.')
  return read.callback<Serializer<unknown>>(name) ?? undefined
}

function readConfig(read: OptionReader): Record<string, string> {
  const config = read.raw('config') ?? {}
  if (!isFields(config) || Symbol.iterator in config) return read.refuse('config', 'an object of values by name')
  const entries = Object.entries(config).filter(([, value]) => value !== undefined)
  for (const [name, value] of entries) {
    if (['string', 'number', 'boolean'].includes(typeof value) && Buffer.byteLength(name + value) <= 32_767) continue
    throw invalidConfig(`config.${name} must be a number, a boolean or a string of up to 32 kB, not ${kindOf(value)}.`)
  }
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value)]))
}
