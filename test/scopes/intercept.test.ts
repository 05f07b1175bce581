import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { json, type OnSettled } from '../../lib/index.ts'
import { doomed, malformed, order, recordingLogger, setUp, sound, thrownBy, type World } from './support.ts'

const headersOf = ({ cluster }: World) =>
  cluster.records('orders').map(({ headers }) => headers.map(([name, value]) => `${name}=${value}`).join())

test('an interceptor sees the records of every route and scope, before their serializer', async () => {
  const { producer, runUntil } = setUp()
  const seen: unknown[] = []
  producer.intercept(({ value, context }) => void seen.push(context ?? value))

  producer.write(order('written'))
  producer.scope({ serializers: { value: json } }).write({ topic: 'orders', value: { total: 42 } })
  producer.stream().end(order('streamed'))
  await runUntil(Promise.all([producer.send(order('sent')), producer.sendAll([order('', { context: 'row' })])]))

  assert.equal(seen, ['written', { total: 42 }, 'streamed', 'sent', 'row'])
})

test("an interceptor's headers replace those of the same name in any form, and the record is left as it was", async () => {
  const world = setUp()
  world.producer.intercept(() => ({ headers: { trace: 'first', own: undefined } }))
  world.producer.intercept(() => ({ headers: [['trace', 'second']] }))
  const own = Object.freeze({ trace: ['a', 'b'], own: 'kept' })

  for (const headers of [own, new Map(Object.entries(own)), Object.entries(own), null]) {
    world.producer.write(Object.freeze(order('', { headers })))
  }
  await world.runUntil(world.producer.flush())

  assert.equal(headersOf(world), [...Array(3).fill('own=kept,trace=second'), 'trace=second'])
})

test('onSettled hears once of a record that is stored, one that fails and one that is refused', async () => {
  const { producer, runUntil } = setUp({ failureMode: 'drop' })
  const heard: string[] = []
  producer.intercept(({ value }) => ({
    onSettled: (error, delivery) => heard.push(`${value}: ${error?.code ?? delivery?.offset}`),
  }))

  for (const record of [sound('a'), doomed(), sound('b'), malformed]) producer.write(record)
  await runUntil(producer.close())

  assert.equal(heard, ['42: INVALID_RECORD', 'a: 0', 'doomed: BROKER_REFUSED', 'b: 1'])
})

test('onSettled hears the real fate of a send whose wait was aborted', async () => {
  const { producer, cluster, failureOf, runUntil } = setUp()
  const heard: Parameters<OnSettled>[] = []
  producer.intercept(() => ({ onSettled: (...fate) => heard.push(fate) }))
  const aborter = new AbortController()
  const held = cluster.onNext('Produce', 'hold')
  const sent = producer.send(order(''), aborter)
  await runUntil(held.struck)

  aborter.abort()
  await failureOf(sent)
  held.release()
  await runUntil(producer.flush())

  assert.equal(
    heard.map(([error, delivery]) => [error, delivery?.offset]),
    [[null, 0n]],
  )
})

test('an interceptor that throws refuses the record, and the hooks of those before it hear so', async () => {
  const { producer, advance } = setUp()
  const cause = new Error('no tenant')
  const heard: unknown[] = []
  producer.intercept(() => ({ onSettled: (error) => heard.push(error) }))
  producer.intercept(() => {
    throw cause
  })

  const error = thrownBy(() => producer.write(order('')))
  await advance(1)

  assert.equal([error.code, error.cause, producer.stats().records.accepted], ['INVALID_RECORD', cause, 0])
  assert.equal(heard, [error])
})

test('an async interceptor is refused with advice, as its headers would be lost', () => {
  const { producer } = setUp()
  producer.intercept((() => Promise.reject(new Error('late'))) as never)
  assert.match(thrownBy(() => producer.write(order(''))).message, 'synchronous')
})

test('a hook that throws is logged, and harms neither its record nor other hooks', async () => {
  const logger = recordingLogger()
  const { producer, runUntil } = setUp({ logger })
  let heard = 0
  producer.intercept(() => ({ onSettled: () => assert.unreachable('broken hook') }))
  producer.intercept(() => ({ onSettled: () => heard++ }))

  await runUntil(producer.send(order('')))

  assert.equal([heard, logger.lines.error], [1, ['millrace: An onSettled hook threw: broken hook']])
})

test('a remover takes away its own interceptor only, however often it is called', async () => {
  const { producer, runUntil } = setUp()
  let calls = 0
  const count = () => void calls++
  const removers = [producer.intercept(count), producer.intercept(count)]

  removers[0]()
  removers[0]()
  producer.write(order(''))
  removers[1]()
  await runUntil(producer.send(order('')))

  assert.is(calls, 1)
})

test('removing the last interceptor does not reopen a closed producer', async () => {
  const { producer, runUntil } = setUp()
  const remove = producer.intercept(() => {})
  await runUntil(producer.close())
  remove()
  assert.is(thrownBy(() => producer.write(order(''))).code, 'CLOSED')
})

test('intercept takes only a function', () => {
  assert.is(thrownBy(() => setUp().producer.intercept({} as never)).code, 'INVALID_CONFIG')
})

test.run()
