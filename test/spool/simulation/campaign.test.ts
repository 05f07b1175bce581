import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { runSeed } from './run.ts'
import type { SpoolWorld } from './world.ts'

const seeds = (count: number) => Array.from({ length: count }, (_, index) => index + 1)

test('no seed loses, repeats or reorders a record, and together they meet every fault of the disk', async () => {
  const met = new Set<string>()
  for (const seed of seeds(24)) {
    const result = await runSeed(seed)
    assert.equal(result.faults, [], `seed ${seed}`)
    for (const [name, count] of Object.entries(result.met)) if (count > 0) met.add(name)
  }
  assert.is(met.size, 7)
})

test('a seed runs the same way twice', async () => {
  assert.is((await runSeed(5)).fingerprint, (await runSeed(5)).fingerprint)
})

for (const file of ['intent', 'cursor', '.log']) {
  test(`the audit notices a disk that does not sync ${file} files`, async () => {
    const lie = ({ disk }: SpoolWorld) => Object.assign(disk, { skipsSyncs: new RegExp(`${file}$`) })
    for (const seed of seeds(40)) if ((await runSeed(seed, lie)).faults.length > 0) return
    assert.unreachable('every seed passed')
  })
}

test('a record that was set aside just before a failed sync of its folder outlives a power cut', async () => {
  assert.equal((await runSeed(124)).faults, [])
})

test.run()
