import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { NEXT, nextState, type TransactionState } from '../../lib/transactions/manager/state.ts'

const STATES = Object.keys(NEXT) as TransactionState[]

/** The states that one or more steps lead to, without passing through `avoided`. */
function reachable(from: TransactionState, ...avoided: TransactionState[]): TransactionState[] {
  const found = new Set(Object.values(NEXT[from]))
  for (const state of found) {
    if (avoided.includes(state)) found.delete(state)
    else for (const next of Object.values(NEXT[state])) if (!avoided.includes(next)) found.add(next)
  }
  return [...found].sort()
}

test('every state can be reached', () => {
  assert.equal(reachable('uninitialized'), [...STATES].sort())
})

test('every live state can die or become ready, and nothing follows death', () => {
  for (const state of STATES.filter((each) => each !== 'dead')) {
    assert.is(nextState(state, 'fatal'), 'dead')
    assert.ok(reachable(state).includes('ready'), state)
  }
  assert.equal(reachable('dead'), [])
})

test('a producer that has had an id never starts from nothing again', () => {
  assert.not.ok(reachable('ready').some((state) => state === 'uninitialized' || state === 'initialising'))
})

test('a transaction in which something has failed cannot commit', () => {
  for (const state of ['open', 'flushing'] as const) {
    assert.not.ok(reachable(nextState(state, 'failed'), 'ready').includes('committing'), state)
  }
})

test("only the coordinator's refusal turns a commit into an abort", () => {
  for (const input of ['abort', 'failed'] as const) assert.throws(() => nextState('committing', input), /takes no/)
  assert.is(nextState('committing', 'refused'), 'aborting')
})

test('no transaction ends before its batches have drained, and none begins before the last has ended', () => {
  assert.equal(reachable('open', 'flushing', 'draining'), ['dead', 'mustAbort'])
  assert.equal(
    STATES.filter((state) => NEXT[state].begin !== undefined),
    ['ready'],
  )
})

test.run()
