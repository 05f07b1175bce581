import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Scheduler } from '../../lib/core/scheduler.ts'
import { Completion } from '../../lib/transactions/manager/completion.ts'
import type { Coordinators, Errand } from '../../lib/transactions/manager/coordinators.ts'
import { DESCRIBE_TRANSACTIONS, type DescribeTransactionsResponse } from '../../protocol/api/describe-transactions.ts'
import { assertBetween } from '../delivery/helpers.ts'
import { virtualWorld } from '../support/virtual-world.ts'
import { billing, consumed } from './support.ts'

/** How long a write is held, and how often the coordinator is asked. It answers in 0.2 ms; to `null`, never. */
async function hold(idleMs: number, stateAt: (nowMs: number) => string | null) {
  const { clock, newHost, advance, runUntil } = virtualWorld()
  let questions = 0
  const coordinators = {
    busy: false,
    run({ succeeded }: Errand<unknown, DescribeTransactionsResponse>) {
      const state = stateAt(clock.nowMs())
      questions++
      this.busy = true
      if (state === null) return
      const answer = () => {
        this.busy = false
        succeeded({ throttleTimeMs: 0, states: [state] }, null as never)
      }
      clock.startTimer(0.2, () => scheduler.handle(answer))
    },
  }
  let isReleased = false
  const pump = () => {
    completion.noteWrite()
    isReleased ||= !completion.holdsWrites
    completion.pump(coordinators as unknown as Coordinators, () => scheduler.requestPump())
  }
  const scheduler: Scheduler = new Scheduler(newHost(), pump, assert.unreachable as never)
  const completion: Completion = new Completion('biller', scheduler, 0)
  await advance(idleMs)
  scheduler.requestPump()
  await runUntil(() => isReleased)
  return { heldMs: clock.nowMs() - idleMs, questions }
}

test('a write is held until the last transaction has completed, and hardly longer', async () => {
  const { heldMs, questions } = await hold(0, (nowMs) => (nowMs < 6 ? 'PrepareCommit' : 'CompleteCommit'))

  assertBetween(heldMs, 6, 9)
  assertBetween(questions, 2, 8)
})

test('a write that comes well after the last transaction asks nothing', async () => {
  assert.equal(await hold(25, () => 'PrepareAbort'), { heldMs: 0, questions: 0 })
})

test('a coordinator that will not say is asked once', async () => {
  assert.is((await hold(0, () => '')).questions, 1)
})

test('a coordinator that is stuck or silent holds a write for 100 ms at most', async () => {
  for (const state of ['PrepareAbort', null]) {
    const { heldMs, questions } = await hold(0, () => state)

    assertBetween(heldMs, 100, 102)
    assertBetween(questions, 1, 25)
  }
})

test('a broker that hangs up on the question fails no transaction', async () => {
  const { producer, cluster, commit, runUntil, visible, offsets } = billing()
  const listIt = (body: Record<string, unknown>) =>
    void (body.apis as object[]).push({ key: DESCRIBE_TRANSACTIONS.key, min: 0, max: 0 })
  cluster.onNext('ApiVersions', { editReply: listIt }, { times: Infinity })

  await commit('first')
  await commit('second')
  await runUntil(producer.transaction((tx) => tx.sendOffsets(consumed(1n))))

  assert.equal([visible(), offsets(), cluster.protocolErrors.length], [['first', 'second'], [1n], 2])
})

test.run()
