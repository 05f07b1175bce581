import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { Batch } from '../../lib/core/accumulator/batch.ts'
import { BatchList } from '../../lib/core/accumulator/batch-list.ts'

const STEP = fc.record({ kind: fc.constantFrom('insert', 'delete', 'abandon'), at: fc.nat(), deadlineMs: fc.nat(20) })

test('a batch list keeps its order and knows its earliest deadline, whatever comes and goes', () => {
  const property = fc.property(fc.array(STEP, { maxLength: 80, size: 'max' }), (steps) => {
    const list = new BatchList()
    const model: Batch[] = []
    for (const [serial, { kind, at, deadlineMs }] of steps.entries()) {
      const index = at % (model.length + 1)
      if (kind === 'insert' || index === model.length) {
        const batch = { serial, deadlineMs, previous: null, next: null, heapIndex: -1, isReported: false } as Batch
        list.insert(batch, model[index] ?? null)
        model.splice(index, 0, batch)
      } else if (kind === 'delete') list.delete(model.splice(index, 1)[0])
      else list.markReported(model[index])

      const awaited = model.filter(({ isReported }) => !isReported)
      assert.equal(
        [...list].map((batch) => batch.serial),
        model.map((batch) => batch.serial),
      )
      assert.is(list.size, model.length)
      assert.is(list.mostUrgent?.deadlineMs ?? Infinity, Math.min(...awaited.map((batch) => batch.deadlineMs)))
    }
  })
  fc.assert(property, { seed: 1, numRuns: 200 })
})

test.run()
