import { subscribe, unsubscribe } from 'node:diagnostics_channel'
import { ProducerError } from '../api/errors.ts'
import type { BatchEvent, Headers, Interceptor, Producer } from '../index.ts'
import type { Attributes, OpenTelemetryApi, SpanContext } from './api.ts'

export type { OpenTelemetryApi } from './api.ts'

const SCOPE_NAME = 'millrace'
/** The buckets that the messaging conventions advise. */
const DURATION_BUCKETS_S = [0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10]
const MAX_TOPIC_CHARS = 249
const APPEND_CHANNEL = 'millrace:spool:append'

/** What a spool publishes for each record that it is given. It stores the headers in `added` with the record. */
interface Append {
  producer: object
  topic: string
  headers: Headers
  added: Record<string, string>
}

/** Weak, as the channel lasts for ever and must not keep a producer alive. */
const instrumented = new WeakMap<object, OpenTelemetryApi[]>()
let instrumentedCount = 0

/**
 * Gives each record a producer span and that span's context in its headers, and records metrics, by OpenTelemetry's
 * messaging conventions. Keys and values are never recorded. Call it once the SDK is registered, as a meter that is
 * taken earlier stays silent. Returns a function that undoes it.
 *
 * ```js
 * import * as api from '@opentelemetry/api'
 * instrument(producer, api)
 * ```
 */
export function instrument<Key, Value>(producer: Producer<Key, Value>, api: OpenTelemetryApi): () => void {
  if (typeof producer?.intercept !== 'function')
    throw new ProducerError('INVALID_CONFIG', 'instrument takes a Producer first.')
  if (!(api?.context && api.trace && api.propagation && api.metrics && api.SpanKind && api.SpanStatusCode)) {
    const message = "instrument takes the whole of OpenTelemetry's API: import * as api from '@opentelemetry/api'."
    throw new ProducerError('INVALID_CONFIG', message)
  }
  const sent = api.metrics.getMeter(SCOPE_NAME).createCounter('messaging.client.sent.messages', {
    unit: '{message}',
    description: 'Records that were sent to a broker, counted once when they are stored or fail.',
  })
  const countBatch = ({ topic, partition, count, attempts, error }: BatchEvent): void => {
    if (attempts > 0) sent.add(count, { ...attributesOf(topic), ...outcomeOf(partition, error) })
  }
  const removeInterceptor = producer.intercept(traceRecords(api))
  producer.on('batch', countBatch)
  const stopTracingAppends = traceAppends(producer, api)
  return () => {
    removeInterceptor()
    producer.off('batch', countBatch)
    stopTracingAppends()
  }
}

/** Has the producer's spools store each caller's context. Returns a function that undoes it. */
function traceAppends(producer: object, api: OpenTelemetryApi): () => void {
  const apis = instrumented.get(producer) ?? []
  instrumented.set(producer, apis)
  apis.push(api)
  if (instrumentedCount++ === 0) subscribe(APPEND_CHANNEL, injectCaller)
  let isUndone = false
  return () => {
    if (isUndone) return
    isUndone = true
    apis.splice(apis.indexOf(api), 1)
    if (--instrumentedCount === 0) unsubscribe(APPEND_CHANNEL, injectCaller)
  }
}

function injectCaller(message: unknown): void {
  const { producer, topic, headers, added } = message as Append
  const api = instrumented.get(producer)?.[0]
  if (api === undefined) return
  try {
    let { parent, links } = lineageOf(api, api.context.active(), headers)
    if (links.length > 0) {
      // The record's own context is about to be replaced on disk, so a span of this moment keeps the link.
      const attributes = {
        ...attributesOf(topic),
        'messaging.operation.name': 'create',
        'messaging.operation.type': 'create',
      }
      const options = { kind: api.SpanKind.PRODUCER, attributes, links }
      const span = api.trace.getTracer(SCOPE_NAME).startSpan(`create ${topic}`, options, parent)
      parent = api.trace.setSpan(parent, span)
      span.end()
    }
    api.propagation.inject(parent, added)
  } catch {
    // A subscriber that throws ends the process. The record is better kept without its context.
  }
}

function traceRecords(api: OpenTelemetryApi): Interceptor {
  const tracer = api.trace.getTracer(SCOPE_NAME)
  const duration = api.metrics.getMeter(SCOPE_NAME).createHistogram('messaging.client.operation.duration', {
    unit: 's',
    description: 'The time from the call that gave a record to its outcome.',
    advice: { explicitBucketBoundaries: DURATION_BUCKETS_S },
  })
  return (record) => {
    // The record has not been checked yet.
    const topic = typeof record.topic === 'string' ? record.topic.slice(0, MAX_TOPIC_CHARS) : undefined
    const attributes = attributesOf(topic)
    // Whatever is active while a spool delivers has nothing to do with the record.
    const isSpooled = (record as { spooled?: unknown }).spooled === true
    const { parent, links } = lineageOf(api, (isSpooled && api.ROOT_CONTEXT) || api.context.active(), record.headers)
    const startMs = performance.now()
    const span = tracer.startSpan(
      topic ? `send ${topic}` : 'send',
      { kind: api.SpanKind.PRODUCER, attributes: { ...attributes }, links },
      parent,
    )
    if (record.value === null) span.setAttributes({ 'messaging.kafka.message.tombstone': true })
    const headers: Record<string, string> = {}
    api.propagation.inject(api.trace.setSpan(parent, span), headers)
    return {
      headers,
      onSettled(error, delivery): void {
        const outcome = outcomeOf(delivery?.partition ?? error?.partition, error)
        duration.record((performance.now() - startMs) / 1000, { ...attributes, ...outcome })
        if (span.isRecording()) {
          const offset = delivery?.offset ?? null
          span.setAttributes(outcome)
          if (offset !== null) span.setAttributes({ 'messaging.kafka.offset': Number(offset) })
          if (error !== null) span.setStatus({ code: api.SpanStatusCode.ERROR, message: error.message })
        }
        span.end()
      },
    }
  }
}

/**
 * A relayed record carries the context that it was made in. With no span active, its trace goes on. An active span
 * replaces that context, and the record's span then links to it.
 */
function lineageOf(
  api: OpenTelemetryApi,
  active: unknown,
  headers: Headers | null | undefined,
): { parent: unknown; links: { context: SpanContext }[] } {
  if (typeof headers !== 'object' || headers === null) return { parent: active, links: [] }
  const spanIn = (context: unknown): SpanContext | undefined =>
    (api.trace.getSpan(context) as { spanContext(): SpanContext } | undefined)?.spanContext()
  const carried = api.propagation.extract(active, carrierOf(headers))
  const [current, own] = [spanIn(active), spanIn(carried)]
  if (current === undefined) return { parent: carried, links: [] }
  return { parent: active, links: own === undefined || own.spanId === current.spanId ? [] : [{ context: own }] }
}

function carrierOf(headers: Headers): Record<string, string> {
  const carrier: Record<string, string> = Object.create(null)
  for (const entry of Symbol.iterator in headers ? headers : Object.entries(headers)) {
    const [name, value] = Array.isArray(entry) ? entry : ['', null]
    if (typeof value === 'string') carrier[name] = value
    else if (value instanceof Uint8Array) carrier[name] = Buffer.from(value).toString()
  }
  return carrier
}

function attributesOf(topic: string | undefined): Attributes {
  const attributes: Attributes = {
    'messaging.system': 'kafka',
    'messaging.operation.name': 'send',
    'messaging.operation.type': 'send',
  }
  if (topic !== undefined) attributes['messaging.destination.name'] = topic
  return attributes
}

function outcomeOf(partition: number | undefined, error: ProducerError | null | undefined): Attributes {
  const attributes: Attributes = {}
  if (partition !== undefined && partition >= 0) attributes['messaging.destination.partition.id'] = String(partition)
  if (error) attributes['error.type'] = error.kafkaCode ?? error.code
  return attributes
}
