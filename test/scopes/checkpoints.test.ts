import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { ProducerError, Scope } from '../../lib/index.ts'
import { malformed, setUp, type Watched, type World, watch } from './support.ts'

/** Index 0 is the producer itself. */
const MODES = ['report', 'report', 'stop', 'stop', 'drop'] as const
const TOPICS = ['orders', 'audit', 'keyed', 'split']

const FAULTS: Record<string, (world: World) => unknown> = {
  refusal: ({ cluster }) => cluster.onNext('Produce', { error: 'POLICY_VIOLATION' }),
  retry: ({ cluster }) => cluster.onNext('Produce', { error: 'NOT_ENOUGH_REPLICAS' }),
  lostReply: ({ cluster }) => cluster.onNext('Produce', 'store-then-disconnect'),
  silence: ({ cluster }) => cluster.onNext('Produce', 'silence'),
  slowBroker: ({ cluster }) => cluster.setLatency(150, 2),
  noLeader: ({ cluster }) => cluster.moveLeader('audit', 0, -1),
  newLeader: ({ cluster }) => cluster.moveLeader('audit', 0, 1),
}

const scope = fc.nat(MODES.length - 1)
const step = fc.oneof(
  {
    weight: 10,
    arbitrary: fc.record({
      kind: fc.constantFrom('write', 'write', 'send', 'abortedSend'),
      scope,
      topic: fc.constantFrom(...TOPICS),
      hasKey: fc.boolean(),
    }),
  },
  { weight: 6, arbitrary: fc.record({ kind: fc.constantFrom('flush', 'flush', 'flush', 'abortedFlush'), scope }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('malformed'), scope }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('fault'), name: fc.constantFrom(...Object.keys(FAULTS)) }) },
  { weight: 4, arbitrary: fc.record({ kind: fc.constant('wait'), durationMs: fc.constantFrom(0, 1, 3, 20, 300) }) },
)
type Step = typeof step extends fc.Arbitrary<infer Value> ? Value : never

/** Times are positions in one order of calls and outcomes. */
interface Sent {
  readonly scope: number
  readonly value: string
  readonly calledAt: number
  readonly isRefused: boolean
}

interface Flush {
  readonly scope: number
  readonly calledAt: number
  settledAt: number
  error: ProducerError | null
  /** What the log held when it settled. */
  stored: Set<string>
}

async function play(steps: readonly Step[], seed: number) {
  const world = setUp({ deliveryTimeoutMs: 500, requestTimeoutMs: 400, batchBytes: 120 }, { seed })
  const { producer, cluster, advance, runUntil } = world
  const scopes: Scope[] = MODES.map((failureMode, index) => (index === 0 ? producer : producer.scope({ failureMode })))
  const records: Sent[] = []
  const flushes: Flush[] = []
  const failed = new Set<unknown>()
  let time = 0

  const flush = (scope: number, aborter?: AbortController): Promise<void> => {
    const calledAt = ++time
    const settled = (error: ProducerError | null): void => {
      const stored = new Set(TOPICS.flatMap((topic) => cluster.values(topic) as string[]))
      if (error?.code !== 'ABORTED') flushes.push({ scope, calledAt, settledAt: ++time, error, stored })
    }
    return scopes[scope].flush(aborter).then(() => settled(null), settled)
  }
  producer.intercept(({ value }) => ({ onSettled: (error) => error && failed.add(value) }))

  const sends: Watched[] = []
  for (const step of steps) {
    const aborter = new AbortController()
    if (step.kind === 'wait') await advance(step.durationMs)
    else if (step.kind === 'fault') FAULTS[step.name](world)
    else if (step.kind === 'flush' || step.kind === 'abortedFlush') void flush(step.scope, aborter)
    else {
      const value = `record ${++time}`
      const record = 'topic' in step ? { topic: step.topic, key: step.hasKey ? value : null, value } : malformed
      const { accepted } = producer.stats().records
      try {
        if (step.kind.endsWith('end')) sends.push(watch(scopes[step.scope].send(record, aborter)))
        else scopes[step.scope].write(record)
      } catch {
        // The count below tells a refusal by any route.
      }
      const isRefused = producer.stats().records.accepted === accepted
      records.push({ scope: step.scope, value, calledAt: time, isRefused })
    }
    if (step.kind.startsWith('aborted')) aborter.abort()
    // A flush that has settled is heard of before the next step.
    await new Promise((resolve) => process.nextTick(resolve))
  }
  await runUntil(Promise.all(scopes.map((_, scope) => flush(scope))))
  await runUntil(producer.close())
  assert.ok(sends.every(({ state }) => state !== 'pending'))
  return { records, flushes, failed }
}

test('no checkpoint passes a failure, and none hears of one that is not its own', async () => {
  const seen = { passed: 0, failed: 0 }
  const property = fc.asyncProperty(fc.array(step, { maxLength: 60, size: 'max' }), fc.nat(), async (steps, seed) => {
    const { records, flushes, failed } = await play(steps, seed)

    for (const [scope, mode] of MODES.entries()) {
      const own = flushes.filter((flush) => flush.scope === scope)
      assert.equal(
        own.map(({ calledAt }) => calledAt),
        own.map(({ calledAt }) => calledAt).sort((one, other) => one - other),
        'flushes settle in call order',
      )
      for (const { calledAt, error, stored } of own) {
        const covered = records.filter((record) => record.scope === scope && record.calledAt < calledAt)
        const lost = covered.filter(({ value, isRefused }) => (isRefused ? mode === 'stop' : failed.has(value)))
        for (const { value, isRefused } of covered) {
          assert.ok(isRefused || failed.has(value) || stored.has(value), `${value} is stored before its flush settles`)
        }
        // Under 'report', a failure has been told once a flush that covers it has rejected.
        const isTold = (record: Sent) =>
          own.some((earlier) => earlier.error && earlier.calledAt > record.calledAt && earlier.settledAt < calledAt)
        const owed = { report: lost.filter((record) => !isTold(record)), stop: lost, drop: [] }[mode]
        assert.is(error?.code, owed.length > 0 ? 'FLUSH_FAILED' : undefined)
        if (mode === 'report') assert.is(error?.failedCount ?? 0, owed.length)
        if (covered.length > 0) seen[error ? 'failed' : 'passed']++
      }
    }
  })

  await fc.assert(property, { seed: 4, numRuns: 300 })

  assert.ok(seen.passed > 300 && seen.failed > 300, JSON.stringify(seen))
})

test.run()
