import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { ProducerOptions, ProducerRecord } from '../../lib/index.ts'
import { doomed, fillUp, KIB, order, setUpWarm, thrownBy, type World, watch } from './support.ts'

interface Trap {
  readonly options?: Partial<ProducerOptions>
  /** The record, changed so that sending it calls `run`. */
  arm(record: ProducerRecord): ProducerRecord
}

const calling = <Target extends object>(target: Target, name: string, run: () => void): Target => {
  const value = Reflect.get(target, name)
  const get = (): unknown => {
    run()
    return value
  }
  return Object.defineProperty(target, name, { get, enumerable: true })
}

const FIELDS = ['topic', 'key', 'value', 'headers', 'partition', 'timestamp', 'context']

/** Each place from which user code can run while a record is being sent. */
const TRAPS: Record<string, (run: () => void) => Trap> = {
  ...Object.fromEntries(
    FIELDS.map((field) => [
      `a getter of ${field}`,
      (run: () => void) => ({ arm: (record: ProducerRecord) => calling(record, field, run) }),
    ]),
  ),
  'a getter of a header': (run) => ({
    arm: (record) => ({ ...record, headers: calling({ a: '1', b: '2' }, 'b', run) }),
  }),
  "a getter in a header's array": (run) => ({
    arm: (record) => ({ ...record, headers: { a: '1', b: calling(['2'], '0', run) } }),
  }),
  "a Date's getTime": (run) => ({ arm: (record) => ({ ...record, timestamp: calling(new Date(5), 'getTime', run) }) }),
  'a proxy around the value': (run) => ({
    arm(record) {
      const get = (target: Buffer, name: string | symbol): unknown => {
        run()
        const member = Reflect.get(target, name)
        return typeof member === 'function' ? member.bind(target) : member
      }
      return { ...record, value: new Proxy(Buffer.from(record.value as string), { get }) }
    },
  }),
  'the partitioner': (run) => ({
    options: {
      partitioner() {
        run()
        return 0
      },
    },
    arm: (record) => record,
  }),
}

for (const [name, makeTrap] of Object.entries(TRAPS)) {
  /** A warm producer, and `record` as one whose sending calls `act` once. */
  const setUpTrap = async (record: ProducerRecord, act: (world: World) => unknown) => {
    let isArmed = false
    const trap = makeTrap(() => {
      if (!isArmed) return
      isArmed = false
      act(world)
    })
    const world = await setUpWarm(trap.options)
    const trapped = trap.arm(record)
    isArmed = true
    return { ...world, trapped }
  }

  test(`records sent from ${name} come first, and no record takes anything from another`, async () => {
    const inner = (value: string) => order(value, { key: 'in', headers: { tenant: 'alice' } })
    const outer = order('outer', { key: 'out', headers: { a: '1', b: '2' } })
    const { producer, cluster, runUntil, trapped } = await setUpTrap(outer, (world) => {
      world.producer.write(inner('first'))
      world.producer.write(order('second'))
    })

    producer.write(trapped)
    await runUntil(producer.send(inner('after')))

    assert.equal(
      cluster.records('orders').map(({ key, value, headers }) => `${key} ${value} ${headers.join(' ')}`),
      ['in first tenant,alice', 'null second ', 'out outer a,1 b,2', 'in after tenant,alice'],
    )
  })

  test(`a flush called from ${name} does not hide the record from the next flush`, async () => {
    const { producer, failureOf, trapped } = await setUpTrap(doomed(), (world) => world.producer.flush())

    producer.write(trapped)

    assert.is((await failureOf(producer.flush())).code, 'FLUSH_FAILED')
  })

  test(`a close called from ${name} refuses the record`, async () => {
    const { producer, cluster, runUntil, trapped } = await setUpTrap(order('late'), (world) => world.producer.close())

    assert.is(thrownBy(() => producer.write(trapped)).code, 'CLOSED')

    await runUntil(producer.close())
    assert.equal(cluster.values('orders'), [])
  })

  test(`a signal aborted from ${name} withdraws the record`, async () => {
    const controller = new AbortController()
    const { producer, failureOf, trapped } = await setUpTrap(order('late'), () => controller.abort())

    const { code, outcome } = await failureOf(producer.send(trapped, { signal: controller.signal }))

    assert.equal([code, outcome], ['ABORTED', 'not-written'])
  })

  test(`a value without text thrown from ${name} refuses the record`, async () => {
    const { producer, trapped } = await setUpTrap(order('odd'), () => {
      throw Object.create(null)
    })

    assert.is(thrownBy(() => producer.write(trapped)).code, 'INVALID_RECORD')
  })
}

test('headers stay with their record however deeply their getters send, or throw', async () => {
  interface Plan {
    headers: { text: string; sends: Plan | null }[]
    throws: boolean
  }
  const text = fc.constantFrom('', 'a', 'ab', 'é', 'x'.repeat(70))
  const planOf = (depth: number): fc.Arbitrary<Plan> =>
    fc.record({
      headers: fc.array(fc.record({ text, sends: depth === 0 ? fc.constant(null) : fc.option(planOf(depth - 1)) }), {
        maxLength: 3,
      }),
      throws: fc.nat(4).map((draw) => draw === 0),
    })
  await fc.assert(
    fc.asyncProperty(fc.array(planOf(2), { maxLength: 4 }), async (plans) => {
      const { producer, cluster, runUntil } = await setUpWarm({ failureMode: 'drop' })
      const expected: string[] = []
      const write = (plan: Plan): void => {
        const pairs = plan.headers.map((header, index) => [`h${index}`, header.text])
        const headers = Object.fromEntries(pairs)
        for (const [index, { sends }] of plan.headers.entries())
          calling(headers, `h${index}`, () => sends && write(sends))
        if (plan.throws) calling(headers, 'last', () => assert.unreachable('boom'))
        producer.write(order('', { headers }))
        if (!plan.throws) expected.push(pairs.join(' '))
      }

      for (const plan of plans) write(plan)
      await runUntil(producer.flush())

      assert.equal(
        cluster.records('orders').map(({ headers }) => headers.join(' ')),
        expected,
      )
    }),
    { seed: 13, numRuns: 40 },
  )
})

test('bytes that were transferred away are refused, not sent as empty', async () => {
  const { producer } = await setUpWarm()
  const gone = new Uint8Array(3)
  structuredClone(gone.buffer, { transfer: [gone.buffer] })

  for (const fields of [{ value: gone }, { key: gone }, { headers: { name: gone } }]) {
    assert.match(thrownBy(() => producer.write(order('', fields))).message, 'has lost its bytes')
  }
})

test("under 'drop' write does not throw, whichever getter does", async () => {
  const { producer } = await setUpWarm({ failureMode: 'drop' })

  for (const field of FIELDS) producer.write(calling(order(''), field, () => assert.unreachable('boom')))

  assert.is(producer.stats().records.dropped, FIELDS.length)
})

const RESENDERS: Record<string, (world: World, record: ProducerRecord, again: () => boolean) => void> = {
  hook({ producer }, record, again) {
    producer.intercept(() => ({ onSettled: (error) => error && again() && watch(producer.send(record)) }))
    watch(producer.send(record))
  },
  'rejection handler'({ producer }, record, again) {
    const send = (): unknown => producer.send(record).catch(() => again() && send())
    send()
  },
}

for (const [name, start] of Object.entries(RESENDERS)) {
  test(`a ${name} that sends each refused record again leaves the event loop its turns`, async () => {
    const world = await setUpWarm({ maxBufferBytes: 256 * KIB })
    const record = order('x'.repeat(20 * KIB))
    fillUp(world.producer, record)
    let [tries, turns] = [0, 0]
    const countTurns = (): void => {
      turns++
      if (tries < 100) world.host.defer(countTurns)
    }
    world.host.defer(countTurns)

    start(world, record, () => ++tries < 100)
    await world.runUntil(() => tries === 100)

    assert.ok(turns >= 5, `100 tries took ${turns} turns`)
  })
}

test.run()
