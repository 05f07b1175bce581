import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Cluster } from '../../lib/testing/index.ts'
import { until } from '../support/kafka/index.ts'
import { startExample, withCluster } from './support.ts'

type Service = ReturnType<typeof startExample> & { call(path: string, body?: string): Promise<Response> }

function withService(use: (service: Service, cluster: Cluster) => Promise<void>): Promise<void> {
  return withCluster({ topics: { orders: 1 } }, async (cluster) => {
    const example = startExample('http-service.mjs', cluster, { HOST: '127.0.0.1', PORT: '0' })
    try {
      const [, port] = await example.printed(/port (\d+)\n/)
      const call = (path: string, body?: string) =>
        fetch(`http://127.0.0.1:${port}${path}`, { method: body ? 'POST' : 'GET', body })
      await use({ ...example, call }, cluster)
    } finally {
      example.child.kill('SIGKILL')
      await example.ended
    }
  })
}

test('the service answers 201 with the offset at which the order is stored', () =>
  withService(async ({ call }, cluster) => {
    const response = await call('/orders/o-17', '{"total":42}')

    assert.equal([response.status, String((await response.json()).offset)], [201, '0'])
    assert.equal(
      cluster.records('orders').map(({ key, value }) => `${key} ${value}`),
      ['o-17 {"total":42}'],
    )
  }))

test('the service is not ready while Kafka is down, says that orders are not written, and recovers', () =>
  withService(async ({ call }, cluster) => {
    const readiness = (status: number) =>
      until(`status ${status}`, async () => (await call('/ready')).status === status)
    await readiness(200)

    await cluster.stopBroker(1)
    await readiness(503)
    const refused = await call('/orders/o-17', 'placed')
    assert.equal([refused.status, (await refused.json()).outcome], [503, 'not-written'])

    await cluster.startBroker(1)
    await readiness(200)
    assert.is((await call('/orders/o-18', 'paid')).status, 201)
    assert.equal(cluster.values('orders'), ['paid'])
  }))

test('on SIGTERM the service refuses new requests, finishes the one under way, and exits with 0', () =>
  withService(async ({ call, child, printed, ended }, cluster) => {
    const held = cluster.onNext('Produce', 'hold')
    const underWay = call('/orders/o-17', 'paid')
    await held.struck

    child.kill('SIGTERM')
    await printed(/Finishing/)
    assert.is(await call('/ready').catch((error) => error.cause.code), 'ECONNREFUSED')
    held.release()

    assert.is((await underWay).status, 201)
    assert.is((await ended).code, 0)
    assert.equal(cluster.values('orders'), ['paid'])
  }))

test.run()
