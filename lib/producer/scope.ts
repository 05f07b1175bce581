import type { Writable } from 'node:stream'
import type { BatchHandler, FailureMode, Serializer } from '../api/options.ts'
import type { Bytes, Delivery, ProducerRecord } from '../api/records.ts'
import { checkSignal } from '../api/signals.ts'
import type { AnyTopic, FittingRecord, TopicRecord } from '../api/topic-definition.ts'
import { OptionReader } from '../config/option-reader.ts'
import { DEFAULT_POLICY } from '../core/engine.ts'
import type { ProducerScope, ScopeSettings } from './producer-scope.ts'
import { RecordStream } from './record-stream.ts'
import { type SendAllOptions, sendAll } from './send-all.ts'

/** The options of a call that can be aborted. */
export interface AbortOptions {
  /** Ends the wait with an `ABORTED` error. */
  signal?: AbortSignal | undefined
}

/** What `sendAll` pulls from. */
export type RecordSource<Item> = Iterable<Item> | AsyncIterable<Item>

/**
 * The ways to send, for one task among many. A scope shares batches with the others, yet waits for and hears of only
 * its own records. It needs no closing. A partition's records are stored in call order, whichever way they took.
 */
export interface Scope<Key = Bytes, Value = Bytes> {
  /**
   * Resolves once the broker has acknowledged the record. Rejects, never throws. Awaiting each call in a loop prevents
   * batching: for many records use `write` or `sendAll`.
   *
   * Aborting withdraws a record that was never sent (`not-written`); otherwise it only stops the wait (`unknown`).
   */
  send<TopicKey = Key, TopicValue = Value>(
    record: ProducerRecord<Key, Value> | TopicRecord<TopicKey, TopicValue>,
    options?: AbortOptions,
  ): Promise<Delivery>

  /**
   * The fast route: no promise and no allocation. The record is accepted either way; `false` means "wait for
   * `drained`". Throws for a record that it cannot accept. Outcomes arrive through `flush` and `onBatches`.
   */
  write<TopicKey = Key, TopicValue = Value>(
    record: ProducerRecord<Key, Value> | TopicRecord<TopicKey, TopicValue>,
  ): boolean

  /** Resolves, always in a later turn, when `write` would return `true` for the topic (or for all), or on close or stop. */
  drained(topic?: AnyTopic): Promise<void>

  /**
   * Pulls any iterable or async iterable with backpressure, and resolves when all of it is stored. On a failure it stops
   * pulling, waits for what it took, and rejects with the earliest error, whose `count` is the point to resume from.
   */
  sendAll<Given = never>(
    records: RecordSource<Given> & RecordSource<ProducerRecord<Key, Value> | FittingRecord<Given>>,
    options?: SendAllOptions,
  ): Promise<{ count: number }>
  /** The same, for records whose topics are names. */
  sendAll(records: RecordSource<ProducerRecord<Key, Value>>, options?: SendAllOptions): Promise<{ count: number }>

  /** An object-mode `Writable` of records, for `pipeline()`. It finishes when they are stored. */
  stream(): Writable

  /**
   * Sends what lingers, and waits for every record accepted before the call and for no later one. Rejects with
   * `FLUSH_FAILED` if one of this scope's failed. Aborting only stops the wait.
   */
  flush(options?: AbortOptions): Promise<void>
}

const FLUSH_ADVICE = { timeoutMs: 'To limit the wait, give { signal: AbortSignal.timeout(ms) }.' }

/** The public face of a scope. */
export class ScopeHandle<Key, Value> implements Scope<Key, Value> {
  readonly #scope: ProducerScope

  constructor(scope: ProducerScope) {
    this.#scope = scope
  }

  send<TopicKey = Key, TopicValue = Value>(
    record: ProducerRecord<Key, Value> | TopicRecord<TopicKey, TopicValue>,
    options?: AbortOptions,
  ): Promise<Delivery> {
    return this.#scope.send(record, options?.signal)
  }

  write<TopicKey = Key, TopicValue = Value>(
    record: ProducerRecord<Key, Value> | TopicRecord<TopicKey, TopicValue>,
  ): boolean {
    return this.#scope.write(record)
  }

  drained(topic?: AnyTopic): Promise<void> {
    return this.#scope.drained(topic ?? null)
  }

  sendAll(records: RecordSource<unknown>, options: SendAllOptions = {}): Promise<{ count: number }> {
    try {
      new OptionReader(options, '', ['signal', 'onProgress']).callback('onProgress')
      return sendAll(this.#scope, records, options)
    } catch (error) {
      return Promise.reject(error)
    }
  }

  stream(): Writable {
    return new RecordStream(this.#scope, null)
  }

  flush(options?: AbortOptions): Promise<void> {
    try {
      if (typeof options === 'object' && options !== null) new OptionReader(options, '', ['signal'], FLUSH_ADVICE)
    } catch (error) {
      return Promise.reject(error)
    }
    return this.#scope.flush(options?.signal)
  }
}

/** Reads the options of a scope, or the producer's for its root scope, which inherits nothing. */
export function toScopeSettings(read: OptionReader, inherited: ScopeSettings | null): ScopeSettings {
  const failureMode = read.oneOf<FailureMode>('failureMode', inherited?.failureMode ?? 'report', [
    'report',
    'stop',
    'drop',
  ])
  const onBatches = read.callback<BatchHandler>('onBatches')
  let serializers = inherited?.serializers ?? null
  if (read.raw('serializers') !== undefined) {
    const each = new OptionReader(read.raw('serializers'), 'serializers', ['key', 'value'])
    const [key, value] = ['key', 'value'].map((name) => each.callback<Serializer<unknown>>(name) ?? undefined)
    serializers = key || value ? { key, value } : null
  }
  if (inherited === null) return { failureMode, onBatches, serializers, policy: DEFAULT_POLICY, signal: null }
  const deliveryTimeoutMs = read.integer('deliveryTimeoutMs', null, 1, Number.POSITIVE_INFINITY)
  const retriesRefusals = read.oneOf('whenRefused', 'fail', ['fail', 'retry']) === 'retry'
  const signal = read.raw('signal') === undefined ? null : checkSignal(read.raw('signal') as AbortSignal)
  const isUsual = deliveryTimeoutMs === null && !retriesRefusals && signal === null
  const policy = isUsual ? DEFAULT_POLICY : { deliveryTimeoutMs, retriesRefusals, exclusive: signal !== null }
  return { failureMode, onBatches, serializers, policy, signal }
}
