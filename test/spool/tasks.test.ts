import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Semaphore } from '../../lib/spool/tasks.ts'

test('a semaphore starts tasks in the order of their calls, never more than its width, and outlives their failures', () =>
  fc.assert(
    fc.asyncProperty(
      fc.scheduler(),
      fc.integer({ min: 1, max: 4 }),
      fc.array(fc.boolean()),
      async (order, width, fails) => {
        const semaphore = new Semaphore(width)
        const [called, started]: number[][] = [[], []]
        let running = 0
        let mostRunning = 0
        const calls = fails.map(async (isFailing, index) => {
          await order.schedule(Promise.resolve())
          called.push(index)
          await semaphore.run(async () => {
            started.push(index)
            mostRunning = Math.max(mostRunning, ++running)
            await order.schedule(Promise.resolve())
            running--
            if (isFailing) throw new Error('planned')
          })
        })
        const results = await order.waitFor(Promise.allSettled(calls))

        assert.equal(started, called)
        assert.ok(mostRunning <= width)
        assert.equal(
          results.map(({ status }) => status === 'rejected'),
          fails,
        )
      },
    ),
    { seed: 20_261_229 },
  ))

test.run()
