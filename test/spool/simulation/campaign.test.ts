import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { runSeed } from './run.ts'
import { type SpoolWorld, spoolWorld } from './world.ts'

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

test('a folder whose maker died before syncing its name survives a later power cut', async () => {
  for (const seed of seeds(120)) {
    const world = spoolWorld({ seed, topics: { t: 1 } })
    world.cluster.stopBroker(1)
    const maker = world.start()
    maker.opened.then((spool) => spool.append({ topic: 't', value: 'first' }))
    await world.advance((seed % 40) * 0.7)
    maker.kill()
    const next = await world.open()
    await world.runUntil(next.spool.append({ topic: 't', value: 'synced' }, { position: '1' }))
    next.kill()
    world.disk.cutPower()
    assert.is((await world.open()).spool.lastPosition('t'), '1', `seed ${seed}`)
  }
})

test('records whose sync failed just before a kill are on the disk once the next process counts them', async () => {
  let counted = 0
  for (const seed of seeds(20)) {
    const world = spoolWorld({ seed, topics: { t: 1 } })
    world.cluster.stopBroker(1)
    const first = await world.open()
    await world.runUntil(first.spool.append({ topic: 't', value: 'synced' }, { position: '1' }))
    world.disk.syncFailureChance = 1
    first.spool.append({ topic: 't', value: 'x'.repeat(2000) }, { position: '2' }).catch(() => {})
    while (world.disk.met.failedSyncs === 0) await world.advance(0.01)
    first.kill()
    world.disk.syncFailureChance = 0
    const second = await world.open()
    const position = second.spool.lastPosition('t')
    if (position === '2') counted++
    second.kill()
    world.disk.cutPower()
    world.cluster.startBroker(1)

    await world.runUntil((await world.open()).spool.flush())

    assert.is(String(world.cluster.values('t').length), position, `seed ${seed}`)
  }
  assert.ok(counted > 10)
})

test.run()
