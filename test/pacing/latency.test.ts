import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Pacer } from '../../lib/core/sender/pacer.ts'
import { assertBetween } from '../delivery/helpers.ts'
import { median, slowOrders } from './helpers.ts'

test('a steady trickle waits for about one and a half commits, where five requests in flight wait for five', async () => {
  const paced = await slowOrders({ commitMs: 10 }).trickle(1000)
  const queued = await slowOrders({ commitMs: 10, options: { maxInFlight: 5, lingerMs: 0 } }).trickle(1000)

  assertBetween(median(paced), 10, 17)
  assertBetween(paced.at(-1) as number, 10, 22)
  assert.ok(median(queued) > 45, `${median(queued)}`)
})

test("a distant broker gets a partition's five batches spread over the round trip", async () => {
  const latencies = await slowOrders({ roundTripMs: 100 }).trickle(3000)

  assertBetween(median(latencies), 100, 115)
  assertBetween(latencies.at(-1) as number, 100, 125)
})

test('a distant, slow broker is sent the next request in time to start it as the last one ends', async () => {
  const { trickle, seen } = slowOrders({ commitMs: 20, roundTripMs: 40 })

  assertBetween(median(await trickle(3000)), 60, 75)
  assertBetween(
    seen.at(-10)?.atMs as number,
    (seen.at(-20)?.atMs as number) + 200,
    (seen.at(-20)?.atMs as number) + 220,
  )
})

test('one awaited send on an idle connection waits for nothing', async () => {
  const { trickle, deliver, clock } = slowOrders({ commitMs: 10, roundTripMs: 50 })
  await trickle(500)

  for (let count = 0; count < 3; count++) {
    const startMs = clock.nowMs()
    await deliver(['alone'])
    assertBetween(clock.nowMs() - startMs, 60, 60.1)
  }
})

/** Sends whenever the pacer allows, to a broker that takes 10 ms over a request. Gives the most that were in flight. */
function deepestPipeline(pacer: Pacer, worksTogether: boolean, fromMs: number): number {
  const answersAtMs: number[] = []
  let deepest = 0
  for (let nowMs = fromMs; nowMs < fromMs + 2000 || answersAtMs.length > 0; nowMs++) {
    for (; answersAtMs[0] <= nowMs; answersAtMs.shift()) pacer.answered(nowMs, 0)
    if (nowMs >= fromMs + 2000 || pacer.inFlight >= pacer.maxInFlight || pacer.nextSendAtMs(nowMs, false) > nowMs)
      continue
    pacer.sent(nowMs)
    answersAtMs.push(Math.max(nowMs, worksTogether ? 0 : (answersAtMs.at(-1) ?? 0)) + 10)
    if (nowMs > fromMs + 1000) deepest = Math.max(deepest, pacer.inFlight)
  }
  return deepest
}

test("the pipeline is kept full only while the broker works on a connection's requests together", () => {
  const pacer = new Pacer()

  assert.is(deepestPipeline(pacer, true, 0), 5)
  assert.is(deepestPipeline(pacer, false, 3000), 1)
  assert.is(deepestPipeline(pacer, true, 60_000), 5)
})

test.run()
