import { AsyncLocalStorage } from 'node:async_hooks'
import * as api from '@opentelemetry/api'
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { instrument } from '../../lib/otel/index.ts'
import type { Rig } from '../spool/rig.ts'

new NodeTracerProvider().register()

/** Runs `work` as a request of this tenant, and gives it the request's trace id. */
function inRequest<Result>(tenant: string, work: (traceId: string) => Result): Result {
  const baggage = api.propagation.createBaggage({ tenant: { value: tenant } })
  return api.context.with(api.propagation.setBaggage(api.ROOT_CONTEXT, baggage), () =>
    api.trace.getTracer('test').startActiveSpan('request', (span) => work(span.spanContext().traceId)),
  )
}

// As a framework does that loads a route on its first request.
const { numbers, withRig } = await inRequest('loader', () => import('../spool/rig.ts'))

const CLUSTER = { topics: { events: { maxMessageBytes: 2000 } } }

function contextsOf({ cluster }: Rig) {
  return cluster.records('events').map(({ headers }) => {
    const named = (wanted: string) => headers.filter(([name]) => name === wanted).map(([, value]) => String(value))
    return { traceIds: named('traceparent').map((value) => value.split('-')[1]), baggage: named('baggage') }
  })
}

function openTraced(rig: Rig, options: Parameters<Rig['producer']>[0] = {}) {
  const producer = rig.producer(options)
  instrument(producer, api)
  return inRequest('opener', () => rig.open({ producer }))
}

for (const restarts of [false, true]) {
  test(`each spooled record carries its own caller's trace and baggage${restarts ? ', after a restart' : ''}`, () =>
    withRig(CLUSTER, async (rig) => {
      let spool = await openTraced(rig, restarts ? { connect: () => Promise.reject(new Error('no network')) } : {})
      const expected = numbers(6).map((tenant, index) =>
        inRequest(tenant, (traceId) => {
          spool[index % 2 === 0 ? 'append' : 'write']({ topic: 'events', value: tenant })
          return { traceIds: [traceId], baggage: [`tenant=${tenant}`] }
        }),
      )
      if (restarts) {
        await spool.close({ timeoutMs: 0 })
        spool = await openTraced(rig)
      }
      await inRequest('flusher', () => spool.flush())
      assert.equal(contextsOf(rig), expected)
    }))
}

test("a record appended outside any trace joins nobody's, and a relayed one keeps its own", () =>
  withRig(CLUSTER, async (rig) => {
    const spool = await openTraced(rig)
    const relayedId = '0af7651916cd43dd8448eb211c80319c'
    inRequest('first', () => spool.write({ topic: 'events', value: 'traced' }))
    spool.write({ topic: 'events', value: 'plain' })
    spool.write({ topic: 'events', value: 'relayed', headers: { traceparent: `00-${relayedId}-b7ad6b7169203331-01` } })
    await spool.flush()

    const [traced, plain, relayed] = contextsOf(rig)
    assert.is.not(plain.traceIds[0], traced.traceIds[0])
    assert.equal([plain.baggage, relayed], [[], { traceIds: [relayedId], baggage: [] }])
  }))

test('once the instrumentation is undone, a spool stores no context', () =>
  withRig(CLUSTER, async (rig) => {
    const producer = rig.producer()
    instrument(rig.producer(), api)
    instrument(producer, api)()
    const spool = await rig.open({ producer })
    await inRequest('first', () => spool.append({ topic: 'events', value: 'a' }))
    await spool.flush()
    assert.equal(rig.cluster.records('events')[0].headers, [])
  }))

test("interceptors and handlers see no caller's asynchronous context", () =>
  withRig(CLUSTER, async (rig) => {
    const request = new AsyncLocalStorage<string>()
    const seen: unknown[] = []
    const look = () => void seen.push(request.getStore())
    const producer = rig.producer()
    producer.intercept(look)
    await request.run('caller', async () => {
      await producer.ping()
      const spool = await rig.open({ producer, onRejected: look })
      await spool.append({ topic: 'events', value: 'x'.repeat(3000) })
      await spool.flush()
    })
    assert.equal(seen, [undefined, undefined])
  }))

test.run()
