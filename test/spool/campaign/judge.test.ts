import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { StoredRecord } from '../../support/kafka/index.ts'
import { judge } from './judge.ts'

function copyOf(count: number, id = `id-${count}`, value = `0:${count}:`.repeat(1 + (count + 1) * 7)) {
  return { key: Buffer.from('k'), value: Buffer.from(value), headers: [['id', Buffer.from(id)]] } as StoredRecord
}

const SOUND = { acknowledged: 2, stored: 2, repeats: 0, lost: 0, reordered: 0, garbled: 0, misnamed: 0 }

for (const [what, records, found] of [
  ['nothing in a sound log', [copyOf(0), copyOf(1)], {}],
  ['a repeat', [copyOf(0), copyOf(1), copyOf(0)], { repeats: 1 }],
  ['a lost record', [copyOf(0)], { stored: 1, lost: 1 }],
  ['a changed order', [copyOf(1), copyOf(0)], { reordered: 1 }],
  ['a garbled value', [copyOf(0), copyOf(1, 'id-1', '0:1:0')], { garbled: 1 }],
  ['a shared id', [copyOf(0), copyOf(1, 'id-0')], { misnamed: 1 }],
  ['a repeat under another id', [copyOf(0), copyOf(1), copyOf(1, 'new')], { repeats: 1, misnamed: 1 }],
] as const) {
  test(`the campaign's judge finds ${what}`, () => {
    const ledger = '\nt k 0 1 .\nt k 0 2 .\nt k 0 3'
    assert.equal(judge(ledger, new Map([['t', records]])), { ...SOUND, ...found })
  })
}

test.run()
