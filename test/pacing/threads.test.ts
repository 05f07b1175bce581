import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { ThreadChoice } from '../../lib/core/sender/thread-choice.ts'
import { CoreMeter } from '../../lib/node/core-meter.ts'

/** A batch every 10 ms, for a second. */
function load(busyShare: number, compressingShare: number, idleCores: number) {
  let nowMs = 0
  const choice = new ThreadChoice({ idleMs: () => nowMs * (1 - busyShare), idleCores: () => idleCores })
  const run = (durationMs: number, bytes: number): boolean => {
    for (const endMs = nowMs + durationMs; nowMs < endMs; nowMs += 10) {
      if (choice.usesThread(nowMs)) choice.offloaded(bytes, nowMs)
      else choice.compressed(bytes, nowMs - (compressingShare * bytes) / 100, nowMs)
    }
    return choice.usesThread(nowMs)
  }
  return { run, usesThread: run(1000, 1000) }
}

test('a thread is used only when compression saturates the event loop and a core is free', () => {
  assert.is(load(1, 0.6, 1).usesThread, true)
  assert.is(load(0.7, 0.6, 1).usesThread, false)
  assert.is(load(1, 0.1, 1).usesThread, false)
  assert.is(load(1, 0.6, 0.2).usesThread, false)
})

test('the thread is kept while the load lasts, and left once it has fallen', () => {
  const { run } = load(1, 0.6, 1)

  assert.is(run(60_000, 1000), true)
  assert.is(run(3000, 100), false)
})

test('the first reading of the cores claims none as idle', () => {
  assert.is(new CoreMeter({ nowMs: () => 1 }).read(), 0)
})

test.run()
