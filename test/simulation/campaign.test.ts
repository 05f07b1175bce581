import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { applyPatch, loadSimulator } from './bundle.ts'
import { PLANTED_BUGS } from './planted-bugs.ts'

const simulator = await loadSimulator()

test('500 seeds keep every promise, and reach every rare branch and fault', async () => {
  const campaign = await simulator.runCampaign({ firstSeed: 1, seeds: 500, maxFailures: 3 })

  assert.equal(campaign.failures, [], 'Replay one with: npm run simulate -- --seed N')
  assert.equal(simulator.neverReached(campaign), [])
})

test('a campaign that is too short names what it never reached', async () => {
  const campaign = await simulator.runCampaign({ firstSeed: 1, seeds: 1, maxFailures: 1 })

  assert.ok(simulator.neverReached(campaign).includes('new-producer-id'))
})

test('a seed replays to the same trace, and tracing changes nothing', async () => {
  for (let seed = 1; seed <= 20; seed++) {
    const traces: string[][] = [[], []]
    const traced = await simulator.runSeed(seed, (line) => traces[0].push(line))
    await simulator.runSeed(seed, (line) => traces[1].push(line))
    const silent = await simulator.runSeed(seed)

    assert.ok(traces[0].some((line) => line.includes('storm ends')))
    assert.is(traces[1].join('\n'), traces[0].join('\n'))
    assert.equal(silent, traced)
  }
})

test('a planted bug whose place in the source has gone says so', () => {
  assert.throws(() => applyPatch({ ...PLANTED_BUGS[0], find: 'no such text' }), /no longer applies.*planted-bugs\.ts/)
})

test('every planted bug still applies to the source', () => {
  for (const patch of PLANTED_BUGS.flatMap((bug) => [bug, bug.also ?? []].flat())) {
    assert.ok(applyPatch(patch).includes(patch.replace))
  }
})

for (const bug of PLANTED_BUGS.filter(({ isRare }) => !isRare)) {
  test(`the planted bug "${bug.name}" is caught`, async () => {
    const { runCampaign } = await loadSimulator(bug)

    const [failure] = (await runCampaign({ firstSeed: 1, seeds: 2000, maxFailures: 1 })).failures

    assert.ok(failure, 'no seed caught it')
    assert.equal((await simulator.runSeed(failure.seed)).violations, [], 'the seed fails without the bug too')
  })
}

test.run()
