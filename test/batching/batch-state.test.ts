import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { type BatchState, NEXT_BATCH_STATE, nextBatchState } from '../../lib/core/accumulator/batch-state.ts'

const STATES = Object.keys(NEXT_BATCH_STATE) as BatchState[]
const STEPS = STATES.flatMap((from) =>
  Object.entries(NEXT_BATCH_STATE[from]).map(([input, to]) => ({ from, input, to })),
)

/** The states that one or more steps lead to. */
function reachable(from: BatchState): BatchState[] {
  const found = new Set(Object.values(NEXT_BATCH_STATE[from]))
  for (const state of found) for (const next of Object.values(NEXT_BATCH_STATE[state])) found.add(next)
  return [...found].sort()
}

test('a queued batch can reach every state', () => {
  assert.equal(reachable('queued'), [...STATES].sort())
})

test('a batch is stored only by its own acknowledgement, or by being found in the log', () => {
  const proofs = STEPS.filter(({ to, input }) => to === 'stored' && input !== 'find')

  assert.equal(proofs, [{ from: 'inFlight', input: 'acknowledge', to: 'stored' }])
})

test('a stored batch stays stored', () => {
  assert.equal(reachable('stored'), [])
  assert.throws(() => nextBatchState('stored', 'retry'), /takes no retry/)
})

test('a refused batch is never sent again as it is', () => {
  assert.equal(reachable('refused'), ['refused', 'stored'])
})

test('a batch has one attempt out at a time', () => {
  assert.equal(
    STEPS.filter(({ to }) => to === 'inFlight'),
    [{ from: 'queued', input: 'send', to: 'inFlight' }],
  )
})

test.run()
