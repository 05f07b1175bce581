import * as api from '@opentelemetry/api'
import { type DataPoint, type Histogram, MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { instrument } from '../../lib/otel/index.ts'
import { doomed, order, setUp, sound, thrownBy, type World } from '../scopes/support.ts'
import { withRig } from '../spool/rig.ts'

const SEND = { 'messaging.system': 'kafka', 'messaging.operation.name': 'send', 'messaging.operation.type': 'send' }
const TRACE_ID = '0af7651916cd43dd8448eb211c80319c'
const SPAN_ID = 'b7ad6b7169203331'

class ManualReader extends MetricReader {
  protected async onShutdown(): Promise<void> {}
  protected async onForceFlush(): Promise<void> {}
}

/** An instrumented producer under a freshly registered SDK. */
function setUpTraced(...args: Parameters<typeof setUp>) {
  const exporter = new InMemorySpanExporter()
  const reader = new ManualReader()
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register()
  api.metrics.setGlobalMeterProvider(new MeterProvider({ readers: [reader] }))
  const world = setUp(...args)
  const metric = async (name: string) =>
    (await reader.collect()).resourceMetrics.scopeMetrics[0]?.metrics.find(({ descriptor }) => descriptor.name === name)
  return { ...world, undo: instrument(world.producer, api), spans: () => exporter.getFinishedSpans(), metric }
}

const headersOf = ({ cluster }: World) =>
  cluster.records('orders').map(({ headers }) => headers.map(([name, value]) => `${name}: ${value}`))

test.after.each(() => {
  for (const part of [api.trace, api.context, api.propagation, api.metrics]) part.disable()
})

test('a record gets a producer span under the active one, which ends at its acknowledgement', async () => {
  const { producer, cluster, spans, runUntil } = setUpTraced()
  cluster.setStartOffset('orders', 0, 40n)
  const held = cluster.onNext('Produce', 'hold')

  const request = api.trace.getTracer('test').startActiveSpan('request', (span) => {
    producer.write(order('secret value', { key: 'secret key' }))
    return span.spanContext()
  })
  await runUntil(held.struck)
  assert.is(spans().length, 0)
  held.release()
  await runUntil(producer.flush())

  const [{ name, kind, parentSpanContext, status, attributes }] = spans()
  assert.equal(
    [name, kind, parentSpanContext?.spanId, status.code],
    ['send orders', api.SpanKind.PRODUCER, request.spanId, api.SpanStatusCode.UNSET],
  )
  assert.equal(attributes, {
    ...SEND,
    'messaging.destination.name': 'orders',
    'messaging.destination.partition.id': '0',
    'messaging.kafka.offset': 40,
  })
})

test("each record's traceparent names its own span, by every route, beside its other headers", async () => {
  const world = setUpTraced()
  const { producer, spans, runUntil } = world
  const record = order('', { headers: { source: 'web' } })

  producer.scope().write(record)
  producer.stream().end(record)
  await runUntil(Promise.all([producer.send(record), producer.sendAll([record])]))

  const contexts = spans().map((span) => span.spanContext())
  assert.is(new Set(contexts.map(({ spanId }) => spanId)).size, 4)
  assert.equal(
    headersOf(world),
    contexts.map(({ traceId, spanId }) => ['source: web', `traceparent: 00-${traceId}-${spanId}-01`]),
  )
})

test('a relayed record continues the trace in its headers, unless a span is active', async () => {
  const world = setUpTraced()
  const { producer, spans, runUntil } = world
  const traceparent = `00-${TRACE_ID}-${SPAN_ID}-01`
  const pairs = [['traceparent', Buffer.from(traceparent)]] as const

  for (const headers of [{ traceparent }, pairs, new Map(pairs)]) producer.write(order('', { headers }))
  const active = api.trace.getTracer('test').startActiveSpan('request', (span) => {
    producer.write(order('', { headers: { traceparent } }))
    return span.spanContext()
  })
  await runUntil(producer.flush())

  assert.equal(
    spans().map(({ parentSpanContext }) => parentSpanContext?.spanId),
    [SPAN_ID, SPAN_ID, SPAN_ID, active.spanId],
  )
  assert.equal(headersOf(world)[0], [`traceparent: 00-${TRACE_ID}-${spans()[0].spanContext().spanId}-01`])
})

test('a trace that is not sampled gets no span, and still travels with its baggage', async () => {
  const world = setUpTraced()
  const incoming = { traceparent: `00-${TRACE_ID}-${SPAN_ID}-00`, baggage: 'tenant=north' }

  api.context.with(api.propagation.extract(api.ROOT_CONTEXT, incoming), () => world.producer.write(order('')))
  await world.runUntil(world.producer.flush())

  assert.is(world.spans().length, 0)
  assert.match(headersOf(world)[0].join(), new RegExp(`^traceparent: 00-${TRACE_ID}-\\w{16}-00,baggage: tenant=north$`))
})

test('a record that fails or is refused ends its span with the error', async () => {
  const { producer, spans, failureOf, advance } = setUpTraced()

  const errors = [
    await failureOf(producer.send(doomed())),
    await failureOf(producer.send({ topic: 7, value: '' } as never)),
    await failureOf(producer.send(order('', { headers: [7] as never }))),
  ]
  await advance(1)

  assert.equal(
    spans().map(({ name, attributes, status }) => [name, attributes['error.type'], status]),
    ['send keyed', 'send', 'send orders'].map((name, index) => [
      name,
      'INVALID_RECORD',
      { code: api.SpanStatusCode.ERROR, message: errors[index].message },
    ]),
  )
  assert.match(errors[1].message, 'topic must be a string')
  assert.match(errors[2].message, 'must be a pair')
})

test('the spans of records that miss the limit of close have ended when it settles', async () => {
  const { producer, network, spans, runUntil } = setUpTraced({ failureMode: 'drop' })
  network.refuseDials()
  producer.write(order(''))
  await runUntil(producer.close({ timeoutMs: 100 }))
  assert.is(spans()[0].attributes['error.type'], 'CLOSED')
})

test('a tombstone is marked, and a record with no offset has none', async () => {
  const { producer, spans, runUntil } = setUpTraced({ acks: 0 })
  await runUntil(producer.send({ topic: 'orders', key: 'k', value: null }))
  const [{ attributes }] = spans()
  assert.equal([attributes['messaging.kafka.message.tombstone'], 'messaging.kafka.offset' in attributes], [true, false])
})

test('the metrics count each record once, through retries, by topic, partition and error', async () => {
  const { producer, cluster, metric, runUntil } = setUpTraced({ failureMode: 'drop' })
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' })
  const startMs = performance.now()

  for (const record of [sound('a'), sound('b'), doomed(), sound('c')]) producer.write(record)
  await runUntil(producer.flush())

  const elapsedS = (performance.now() - startMs) / 1000
  const stored = { ...SEND, 'messaging.destination.name': 'keyed', 'messaging.destination.partition.id': '0' }
  const expected = [
    [stored, 3],
    [{ ...stored, 'error.type': 'INVALID_RECORD' }, 1],
  ]
  const sent = await metric('messaging.client.sent.messages')
  const duration = await metric('messaging.client.operation.duration')
  const durations = duration?.dataPoints as DataPoint<Histogram>[]
  assert.equal([sent?.descriptor.unit, duration?.descriptor.unit], ['{message}', 's'])
  assert.equal(
    sent?.dataPoints.map(({ attributes, value }) => [attributes, value]),
    expected,
  )
  assert.equal(
    durations.map(({ attributes, value }) => [attributes, value.count]),
    expected,
  )
  const { min = 0, max = 0, buckets } = durations[0].value
  assert.ok(min > 0 && max <= elapsedS, `${min} to ${max} s`)
  assert.is(buckets.boundaries[0], 0.005)
})

test('undoing it ends the spans, headers and metrics of later records', async () => {
  const world = setUpTraced()
  world.undo()
  await world.runUntil(world.producer.send(order('')))
  assert.equal([world.spans(), headersOf(world)], [[], [[]]])
  assert.is(await world.metric('messaging.client.sent.messages'), undefined)
})

test('with no SDK registered, records go as they are', async () => {
  const world = setUp()
  instrument(world.producer, api)
  await world.runUntil(world.producer.send(order('')))
  assert.equal(headersOf(world), [[]])
})

test('a part of the API, or a scope in place of the producer, is refused with the remedy', () => {
  const { producer } = setUp()
  assert.match(thrownBy(() => instrument(producer, api.trace as never)).message, 'import * as api')
  assert.match(thrownBy(() => instrument(producer.scope() as never, api)).message, 'takes a Producer')
})

test("where an active span replaces a record's own traceparent, the record's span links to that", async () => {
  const { producer, spans, runUntil } = setUpTraced()
  const relayed = order('', { headers: { traceparent: `00-${TRACE_ID}-${SPAN_ID}-01` } })

  api.trace.getTracer('test').startActiveSpan('request', () => [relayed, order('')].map((each) => producer.write(each)))
  producer.write(relayed)
  await runUntil(producer.flush())

  assert.equal(
    spans().map(({ links }) => links.map(({ context }) => context.spanId)),
    [[SPAN_ID], [], []],
  )
})

test('a record that fails without ever being sent is not counted as sent', async () => {
  const { producer, failureOf, metric } = setUpTraced({ unknownTopicTimeoutMs: 0 })
  await failureOf(producer.send({ topic: 'missing', value: '' }))
  assert.is(await metric('messaging.client.sent.messages'), undefined)
})

test("a spool keeps the link to a record's own traceparent in a span of the append", () =>
  withRig({}, async (rig) => {
    const { spans } = setUpTraced()
    const producer = rig.producer()
    instrument(producer, api)
    const spool = await rig.open({ producer })
    const relayed = { topic: 'events', value: '', headers: { traceparent: `00-${TRACE_ID}-${SPAN_ID}-01` } }

    await api.trace.getTracer('test').startActiveSpan('request', () => spool.append(relayed))
    await spool.flush()

    const [created, sent] = spans()
    assert.equal(
      [created.links[0].context.spanId, sent.parentSpanContext?.spanId],
      [SPAN_ID, created.spanContext().spanId],
    )
  }))

test.run()
