import type { Serializers } from './options.ts'
import type { Bytes, ProducerRecord } from './records.ts'

/** Marks what `defineTopic` has checked. It is registered, so that the ESM and CommonJS builds know each other's. */
export const DEFINITION = Symbol.for('millrace.topic')

/** What `defineTopic` gives. */
export interface TopicDefinition<Key = Bytes, Value = Bytes> {
  /** The topic's name. */
  readonly name: string
  /** They replace the producer's. A key or value without one must be a string or bytes. */
  readonly serializers: Readonly<Serializers<Key, Value>>
  /** For `ensureTopics`. */
  readonly partitions: number | undefined
  /** For `ensureTopics`. */
  readonly replicationFactor: number | undefined
  /** For `ensureTopics`. */
  readonly config: Readonly<Record<string, string>>
}

/** A topic's name, or a definition of any types. */
export type AnyTopic = string | TopicDefinition<never, never>

/** Keeps a record's own fields from widening its topic's types. TypeScript has `NoInfer` only from 5.4. */
type Fixed<Type> = [Type][Type extends unknown ? 0 : never]

/** A record for a defined topic. */
export interface TopicRecord<Key = Bytes, Value = Bytes>
  extends Omit<ProducerRecord<Fixed<Key>, Fixed<Value>>, 'topic'> {
  /** What `defineTopic` gave. */
  topic: TopicDefinition<Key, Value>
}

/** For each kind of record in a union, what its topic takes. */
export type FittingRecord<Given> = Given extends { topic: TopicDefinition<infer Key, infer Value> }
  ? TopicRecord<Key, Value>
  : never

/** A record as the producer first sees it. */
export type AnyRecord = Omit<ProducerRecord<unknown, unknown>, 'topic'> & { topic: AnyTopic }

export function isDefinition(topic: unknown): topic is TopicDefinition<unknown, unknown> {
  return typeof topic === 'object' && topic !== null && DEFINITION in topic
}

/** What is neither a name nor a definition is passed on, to be refused where names are checked. */
export function nameOf(topic: AnyTopic): string {
  return isDefinition(topic) ? topic.name : (topic as string)
}
