import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { ProducerError } from '../../lib/api/errors.ts'
import type { Topic } from '../../lib/core/accumulator/topic.ts'
import type { Host } from '../../lib/host.ts'
import { UnreportedFailures } from '../../lib/producer/failures.ts'
import { type FlushPoint, FlushTracker } from '../../lib/producer/flush-tracker.ts'

interface ModelRecord {
  readonly point: FlushPoint
  /** How many flushes were called before it. */
  readonly after: number
  error?: ProducerError | null
  /** How many flushes had been called when one first rejected with it. */
  heardAt?: number
}

interface ModelFlush {
  readonly point: FlushPoint | null
  /** Where the tracker's answer goes. Flushes that share a promise share this. */
  readonly answer: { told?: string }
  expected?: string
  isAborted?: boolean
}

const describe = (count: number, retriable: boolean, isUnknown: boolean, first?: string): string =>
  count === 0 ? 'resolved' : `${count} ${retriable} ${isUnknown} ${first}`

const step = fc.record({
  kind: fc.constantFrom('write', 'write', 'flush', 'flush', 'signalled flush', 'abort', 'store', 'fail', 'fail'),
  pick: fc.nat(50),
  retriable: fc.boolean(),
  outcome: fc.constantFrom('unknown', 'not-written' as const),
})

for (const mode of ['report', 'stop'] as const) {
  test(`under '${mode}' each flush ends as a recount of every record says it must`, () => {
    const property = fc.property(fc.array(step, { maxLength: 80, size: 'max' }), (steps) => {
      const unreported = new UnreportedFailures({} as Host)
      const tracker = new FlushTracker(mode, unreported)
      const records: ModelRecord[] = []
      const flushes: ModelFlush[] = []
      const answers = new Map<Promise<void> | null, ModelFlush['answer']>()

      const flush = (hasSignal: boolean): void => {
        const joined = hasSignal ? undefined : answers.get(tracker.sharedFlush())
        const answer = joined ?? {}
        flushes.push({ point: hasSignal ? tracker.open : null, answer })
        if (joined !== undefined) return
        const shared = hasSignal ? null : Promise.resolve()
        if (shared !== null) answers.set(shared, answer)
        tracker.close({
          shared,
          settle(error) {
            const isUnknown = error?.outcome === 'unknown'
            answer.told = describe(error?.failedCount ?? 0, !!error?.retriable, isUnknown, error?.errors?.[0].message)
          },
        })
      }

      const recount = (each: ModelFlush, index: number): void => {
        const covered = records.filter(({ after }) => after <= index)
        if (each.expected !== undefined || each.isAborted || covered.some(({ error }) => error === undefined)) return
        const failed = covered.filter(({ error, heardAt = Infinity }) => error && (mode === 'stop' || index < heardAt))
        for (const record of failed) record.heardAt ??= flushes.length
        each.expected = describe(
          failed.length,
          failed.every(({ error }) => error?.retriable),
          failed.some(({ error }) => error?.outcome === 'unknown'),
          failed[0]?.error?.message,
        )
      }

      for (const { kind, pick, ...details } of steps) {
        const pending = records.filter(({ error }) => error === undefined)
        const record = pending[pick % pending.length]
        const abortable = flushes.filter(({ point, expected, isAborted }) => point && !expected && !isAborted)
        if (kind === 'write') {
          tracker.open.retain({} as Topic)
          records.push({ point: tracker.open, after: flushes.length })
        } else if (kind === 'flush' || kind === 'signalled flush') flush(kind !== 'flush')
        else if (kind === 'abort' && abortable.length > 0) {
          const aborted = abortable[pick % abortable.length]
          aborted.isAborted = true
          tracker.abort(aborted.point as FlushPoint)
        } else if (kind !== 'abort' && record !== undefined) {
          record.error = kind === 'store' ? null : new ProducerError('BROKER_REFUSED', `${record.after}`, details)
          if (record.error !== null) tracker.fail(record.point, () => record.error as ProducerError, 1, false)
          record.point.release()
        }
        flushes.forEach(recount)
        for (const { answer, expected } of flushes) assert.is(answer.told, expected)
        const unheard = records.filter(({ error, heardAt }) => error && heardAt === undefined)
        assert.is(unreported.toError()?.failedCount ?? 0, unheard.length)
      }
    })
    fc.assert(property, { seed: 13, numRuns: 300 })
  })
}

test.run()
