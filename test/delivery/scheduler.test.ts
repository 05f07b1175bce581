import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Alarm, NEVER, Scheduler } from '../../lib/core/scheduler.ts'
import { virtualWorld } from '../support/virtual-world.ts'
import { assertBetween, assertFields, fateOf, warmOrders } from './helpers.ts'

function newScheduler() {
  const world = virtualWorld()
  const host = world.newHost()
  const rethrow = (thrown: unknown) => {
    throw thrown
  }
  return { ...world, host, scheduler: new Scheduler(host, () => {}, rethrow) }
}

test('however alarms are set, moved and cancelled, each fires once at its last time, behind one timer', async () => {
  const change = fc.tuple(
    fc.nat(30),
    fc.oneof({ arbitrary: fc.integer({ min: 1, max: 500 }), weight: 4 }, fc.constant(NEVER)),
  )
  await fc.assert(
    fc.asyncProperty(fc.array(change, { maxLength: 120, size: 'max' }), async (changes) => {
      const { scheduler, host, clock, advance } = newScheduler()
      const fired: [index: number, atMs: number][] = []
      const alarms = Array.from({ length: 31 }, (_, index) => new Alarm(() => fired.push([index, clock.nowMs()])))

      for (const [index, atMs] of changes) scheduler.handle(() => scheduler.set(alarms[index], atMs))
      assertBetween(host.timersPending, 0, 1)
      await advance(1000)

      const byIndex = (one: number[], other: number[]) => one[0] - other[0]
      assert.equal(fired.sort(byIndex), [...new Map(changes)].filter(([, atMs]) => atMs !== NEVER).sort(byIndex))
    }),
    { seed: 1 },
  )
})

test("an alarm beyond the range of Node's timers fires on time", async () => {
  const { scheduler, clock, runUntil } = newScheduler()
  const atMs = 90 * 24 * 3_600_000

  await runUntil(
    new Promise<void>((resolve) => scheduler.handle(() => scheduler.set(new Alarm(resolve), atMs))),
    atMs + 1,
  )

  assert.is(clock.nowMs(), atMs)
})

test('a bug in the engine fails its records and stops the producer, and does not reach the process', async () => {
  const { host, network, producer, send, failure, runUntil, logs } = await warmOrders()
  const bug = new Error('a bug')
  const pending = send('pending')
  host.wallClockMs = () => {
    throw bug
  }

  const error = await failure(pending)

  assertFields(error, { code: 'STOPPED', cause: bug })
  assert.is(await fateOf(send('later')), 'STOPPED not-written')
  assert.is(producer.state, 'stopped')
  await runUntil(producer.close())
  assert.match(logs[0], /^error: .*internal error: a bug/)
  assert.equal([network.openLinks.size, host.isProcessHeld], [0, false])
})

test.run()
