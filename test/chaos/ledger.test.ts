import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { type Fate, Ledger, type Verdict } from './ledger.ts'

/** Record n is acknowledged, if it is, at offset n. `log` has the ids that were read, and null for a gap. */
function violations(fates: Fate[], log: (number | null)[], verdict?: Verdict): string {
  const ledger = new Ledger()
  const transaction = verdict === undefined ? null : Object.assign(ledger.begin(), { verdict })
  for (const fate of fates) {
    const id = ledger.add(0, transaction)
    Object.assign(ledger.entries[id], { fate, offset: fate === 'acknowledged' ? id : null })
  }
  for (const [offset, id] of log.entries()) if (id !== null) ledger.read(id, 0, offset)
  ledger.close()
  return ledger.violations.join('; ')
}

const BOTH: Fate[] = ['acknowledged', 'acknowledged']

test('the judge passes a log that keeps every promise', () => {
  assert.is(violations(['acknowledged', 'not-written', 'unknown', 'unknown'], [0, 3]), '')
  for (const verdict of ['committed', 'unknown'] as const) assert.is(violations(BOTH, [0, 1], verdict), '')
  for (const verdict of ['aborted', 'unknown'] as const) assert.is(violations(BOTH, [], verdict), '')
})

for (const [wrong, found, expected] of [
  ['a lost record', violations(BOTH, [0]), 'record 1 is lost'],
  ['a second copy', violations(['unknown'], [0, 0]), 'second copy'],
  ['a change of order', violations(['unknown', 'unknown'], [1, 0]), 'out of order'],
  ['a wrong offset', violations(['acknowledged'], [null, 0]), 'acknowledged at 0'],
  ['a record that was reported not written', violations(['not-written'], [0]), 'not written'],
  ['a record that nobody sent', violations([], [5]), 'never sent'],
  ['a record that never settled', violations(['pending'], []), 'never settled'],
  ['a lost commit', violations(BOTH, [], 'committed'), 'is lost'],
  ['a visible abort', violations(BOTH, [0, 1], 'aborted'), 'aborted transaction'],
  ['a torn transaction', violations(BOTH, [0], 'unknown'), "1 of a transaction's 2"],
]) {
  test(`the judge notices ${wrong}`, () => assert.match(found, expected))
}

test.run()
