import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { ProducerError, WaitingFor } from '../../lib/index.ts'
import { KIB, order, setUp, setUpWarm, type World } from './support.ts'

interface Trouble {
  /** It begins before the producer has connected. */
  readonly isCold?: boolean
  readonly cause: (world: World) => unknown
  readonly waitingFor: WaitingFor
  readonly says: string
}

const TROUBLES: Record<string, Trouble> = {
  'a cluster that refuses connections': {
    isCold: true,
    cause: ({ network }) => network.refuseDials(),
    waitingFor: 'metadata',
    says: 'ECONNREFUSED',
  },
  'a leader that refuses connections': {
    cause: ({ network }) => [network.refuseDials(1), network.resetLinks(1)],
    waitingFor: 'connection',
    says: 'ECONNREFUSED',
  },
  'a partition with no leader': {
    cause: ({ cluster }) => cluster.moveLeader('orders', 0, -1),
    waitingFor: 'leader',
    says: 'no live leader',
  },
  'a producer id that never comes': {
    isCold: true,
    cause: ({ cluster }) => cluster.onNext('InitProducerId', { error: 'COORDINATOR_LOAD_IN_PROGRESS' }, { times: 999 }),
    waitingFor: 'producer-id',
    says: 'COORDINATOR_LOAD_IN_PROGRESS',
  },
  'too few replicas': {
    cause: ({ cluster }) => cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' }, { times: 999 }),
    waitingFor: 'retry',
    says: 'min.insync.replicas',
  },
  throttling: {
    cause: ({ cluster, producer, runUntil }) => {
      cluster.onNext('Produce', { throttleMs: 20_000 })
      return runUntil(producer.send(order('over quota')))
    },
    waitingFor: 'throttle',
    says: 'quota',
  },
  'a broker that says nothing': {
    cause: ({ cluster }) => cluster.onNext('Produce', 'silence'),
    waitingFor: 'acknowledgement',
    says: 'unanswered',
  },
  'a backlog on a slow link': {
    cause: ({ network, producer }) => {
      network.bytesPerMs = 20
      for (let count = 0; count < 400; count++) producer.write(order('x'.repeat(KIB)))
    },
    waitingFor: 'backlog',
    says: 'faster than the link',
  },
}

for (const [name, { isCold, cause, waitingFor, says }] of Object.entries(TROUBLES)) {
  test(`a timeout names ${name}`, async () => {
    const world = await (isCold ? setUp : setUpWarm)({ deliveryTimeoutMs: 5000, batchBytes: 4 * KIB })
    await cause(world)

    const error = await world.failureOf(world.producer.send(order('')))

    assert.equal(
      [error.code, error.waitingFor, error.topic, error.retriable],
      ['DELIVERY_TIMEOUT', waitingFor, 'orders', true],
    )
    assert.match(error.message, says)
    assert.match((error.cause as ProducerError).message, says)
  })
}

test('a timeout does not blame a fault that is over', async () => {
  const { producer, cluster, failureOf, runUntil } = setUp({ deliveryTimeoutMs: 5000 })
  cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' })
  await runUntil(producer.send(order('')))
  cluster.onNext('Produce', 'silence')

  assert.is((await failureOf(producer.send(order('')))).waitingFor, 'acknowledgement')
})

test.run()
