// One seed: sources append through a spool while the process, the disk and the cluster fail. The cluster's log judges.
import { createHash } from 'node:crypto'
import type { Spool, SpoolOptions } from '../../../lib/spool/index.ts'
import { collect } from '../rig.ts'
import { type SpoolProcess, type SpoolWorld, spoolWorld } from './world.ts'

const LIVES = 8
const APIS = ['Produce', 'EndTxn', 'TxnOffsetCommit', 'OffsetFetch', 'InitProducerId', 'AddPartitionsToTxn'] as const
const FAULTS = ['disconnect', 'store-then-disconnect', 'store-then-silence', { delayMs: 300 }] as const

export interface SeedResult {
  /** What is wrong, in words. */
  faults: string[]
  /** The same for the same seed. */
  fingerprint: string
  met: Record<string, number>
}

/** One in so many records is too large for its topic, or has no key on a compacted one. */
const isBad = (number: number) => number % 97 === 96

export async function runSeed(seed: number, sabotage?: (world: SpoolWorld) => void): Promise<SeedResult> {
  const isExact = seed % 4 !== 0
  const topics = {
    small: { partitions: 2, maxMessageBytes: 3000 },
    keyed: { partitions: 3, compacted: true },
    plain: 1,
  }
  const world = spoolWorld({ seed, brokers: 2, profile: seed % 2 === 0 ? '4.3' : '3.9', topics })
  const { cluster, disk, random, sleep, runUntil } = world
  const pick = <Item>(items: readonly Item[]): Item => items[Math.floor(random() * items.length)]
  const names = Object.keys(topics)
  const synced = new Map(names.map((topic) => [topic, 0]))
  const faults: string[] = []
  const met = { powerCuts: 0, killsAtCommit: 0, setAside: 0, records: 0 }
  const options: Partial<SpoolOptions> = {
    segmentBytes: pick([512, 4096, 65_536]),
    // Kills come too thick here to tell a record that causes them.
    maxCrashes: 1000,
    onDamage: ({ topic, records }) => records > 0 && faults.push(`${records} records of ${topic} are called damaged`),
    onUndecided: ({ topic }) => faults.push(`records of ${topic} are called undecided`),
  }
  const start = () => world.start(options, isExact ? { transactionalId: 'edge' } : {})
  sabotage?.(world)

  /** Appends the topic's numbers in order, and after any failure goes back to the spool's position. */
  async function feed(process: SpoolProcess, spool: Spool, topic: string): Promise<void> {
    while (process.isAlive()) {
      let next = Number(spool.lastPosition(topic) ?? 0)
      if (next < (synced.get(topic) as number)) faults.push(`the position of ${topic} went back to ${next}`)
      const burst = Array.from({ length: 1 + Math.floor(random() * 20) }, () => {
        const number = next++
        const bytes = topic === 'small' && isBad(number) ? 4000 : (number * 37) % 300
        const key = topic === 'keyed' && isBad(number) ? null : `k${number % 5}`
        return spool.append({ topic, key, value: `${number} `.padEnd(bytes, '.') }, { position: String(next) })
      })
      const results = await Promise.allSettled(burst)
      if (results.every(({ status }) => status === 'fulfilled')) synced.set(topic, next)
      await sleep(random() * 150)
    }
  }

  async function live(): Promise<void> {
    const process = start()
    process.opened.then(
      (spool) => names.map((topic) => feed(process, spool, topic)),
      () => {},
    )
    const heals: (() => unknown)[] = []
    const troubles = [
      () => cluster.onNext(pick(APIS), pick(FAULTS)),
      () => cluster.moveLeader(pick(names), 0, pick([1, 2])),
      () => heals.push(cluster.deny('topic', pick(names))),
      () => cluster.moveCoordinator(pick([1, 2])),
      () => cluster.dropConnections(),
      () => Object.assign(disk, { syncFailureChance: 0.1 }),
      () => Object.assign(disk, { capacityBytes: disk.usedBytes + random() * 5000 }),
    ]
    for (let step = 0; step < 3; step++) {
      await sleep(random() * pick([20, 400]))
      if (random() < 0.6) pick(troubles)()
    }
    const stopped = random() < 0.2 ? pick([[1], [2], [1, 2]]) : []
    for (const id of stopped) cluster.stopBroker(id)
    if (isExact && random() < 0.5) {
      const { struck } = cluster.onNext('EndTxn', pick(['store-then-silence', 'silence', { delayMs: 50 }] as const))
      await Promise.race([struck.then(() => met.killsAtCommit++), sleep(1000)])
    }
    await sleep(random() * pick([1, 30]))
    if (random() < 0.15)
      await Promise.race([process.opened.then((spool) => spool.close({ timeoutMs: 50 })).catch(() => {}), sleep(5000)])
    process.kill()
    if (random() < 0.5) {
      disk.cutPower()
      met.powerCuts++
    }
    Object.assign(disk, { syncFailureChance: 0, capacityBytes: Number.POSITIVE_INFINITY })
    for (const heal of heals) heal()
    for (const id of stopped) cluster.startBroker(id)
    cluster.clearFaults()
  }

  for (let life = 0; life < LIVES; life++) await runUntil(live())
  // A dead process's late InitProducerId would fence the last one.
  await world.advance(1000)
  const spool = await runUntil(start().opened)
  await runUntil(spool.flush(), 600_000).catch((error) =>
    faults.push(`${error.message} ${JSON.stringify(spool.stats())}`),
  )
  const rejected = await runUntil(collect(spool.rejected()))
  await world.advance(100)

  const hash = createHash('sha256')
  for (const topic of names) {
    const numberOf = ({ value }: { value: Buffer | null }) => Number.parseInt(String(value), 10)
    const stored = cluster.records(topic).map(numberOf)
    const firsts = [...new Set(stored)]
    const setAside = rejected.filter((record) => record.topic === topic).map(numberOf)
    const count = Number(spool.lastPosition(topic) ?? 0)
    const all = Array.from({ length: count }, (_, number) => number)
    const isRefused = (number: number) => topic !== 'plain' && isBad(number)
    const differs = (one: number[], other: number[]) => one.toSorted((a, b) => a - b).join() !== other.join()
    if (count < (synced.get(topic) as number)) faults.push(`the last position of ${topic} is ${count}`)
    if (
      differs(
        firsts,
        all.filter((number) => !isRefused(number)),
      )
    )
      faults.push(`${topic} has ${firsts.length} of ${count}`)
    if (differs([...new Set(setAside)], all.filter(isRefused)))
      faults.push(`${topic} has set aside ${setAside} of ${count}`)
    if (isExact && stored.length > firsts.length) faults.push(`${topic} has ${stored.length - firsts.length} repeats`)
    for (let key = 0; key < 5 && isExact; key++) {
      const ofKey = firsts.filter((number) => number % 5 === key)
      if (differs(ofKey, ofKey)) faults.push(`key ${key} of ${topic} is out of order`)
    }
    met.records += count
    met.setAside += setAside.length
    hash.update(`${stored} ${world.clock.nowMs()}`)
  }
  return { faults, fingerprint: hash.digest('hex'), met: { ...met, ...disk.met } }
}
