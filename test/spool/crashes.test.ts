import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readdirSync, readFileSync, renameSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { inspectSpool, listRejected } from '../../lib/spool/index.ts'
import { parseCursor } from './reference-reader.ts'
import { collect, numbers, type Rig, recordsOf, refusal, until, withRig } from './rig.ts'

const VICTIM = fileURLToPath(new URL('victim.mjs', import.meta.url))
const CLUSTER = { topics: { events: 1, others: 1 } }
const IS_WINDOWS = process.platform === 'win32'

function start(rig: Rig, settings: object = {}, launcher: string[] = []) {
  const json = JSON.stringify({ dir: rig.dir, brokers: rig.cluster.brokers, ...settings })
  const [command, ...args] = [...launcher, process.execPath, VICTIM, json]
  const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'inherit'], timeout: 120_000, killSignal: 'SIGKILL' })
  let output = ''
  child.stdout.on('data', (text) => {
    output += text
  })
  const ended = once(child, 'close').then(([code]) => ({ isClean: code === 0, output }))
  return {
    pid: child.pid,
    ended,
    said: (word: string) => until(`the word ${word}`, () => output.includes(word)),
    async kill(): Promise<void> {
      child.kill('SIGKILL')
      await ended
    },
  }
}

/** Restarts the victim, as a supervisor would, until it ends well. */
async function supervise(rig: Rig, settings: object): Promise<{ deaths: number; output: string }> {
  let outputs = ''
  for (let deaths = 0; deaths < 15; deaths++) {
    const { isClean, output } = await start(rig, settings).ended
    outputs += output
    if (isClean) return { deaths, output: outputs }
  }
  throw new Error('The process is in a crash loop')
}

const firstCopies = (rig: Rig, topic: string) => [...new Set(rig.cluster.values(topic))]
const cursorOf = (rig: Rig) => parseCursor(readFileSync(join(rig.folder('events'), 'cursor')))

for (const poison of ['interceptor', 'partitioner', 'answer']) {
  test(`a record that kills the process in its ${poison} is set aside alone, and the rest are delivered`, () =>
    withRig(CLUSTER, async (rig) => {
      const values = numbers(poison === 'interceptor' ? 300 : 6)
      await rig.fill([...recordsOf('events', values.toSpliced(3, 0, 'poison')), ...recordsOf('others', numbers(5))])
      const { deaths, output } = await supervise(rig, { poison })

      const rejected = await collect(listRejected(rig.dir))
      assert.equal(
        rejected.map(({ value }) => String(value)),
        ['poison'],
      )
      assert.match(rejected[0].error.message, /died 3 times running/)
      assert.equal(output.match(/SPOOL_FAILED/g), ['SPOOL_FAILED'])
      assert.ok(deaths >= 4)
      assert.equal(
        firstCopies(rig, 'events').filter((value) => value !== 'poison'),
        values,
      )
      assert.equal(firstCopies(rig, 'others'), numbers(5))
    }))
}

for (const outage of ['down', 'silent', 'refusing']) {
  test(`kills while Kafka is ${outage} are not held against the waiting record`, () =>
    withRig(CLUSTER, async (rig) => {
      await rig.fill(recordsOf('events', ['innocent']))
      if (outage === 'down') await rig.cluster.stopBroker(1)
      else
        rig.cluster.onNext('Produce', outage === 'silent' ? 'silence' : { error: 'NOT_ENOUGH_REPLICAS' }, {
          times: 1e6,
        })
      for (let kills = 0; kills < 5; kills++) {
        const victim = start(rig)
        await victim.said('sent')
        await until('the trial to end', () => !cursorOf(rig).isIsolated, 30_000)
        await victim.kill()
      }
      rig.cluster.clearFaults()
      if (outage === 'down') await rig.cluster.startBroker(1)
      const spool = await rig.open()
      await spool.flush()

      assert.equal([rig.cluster.values('events'), spool.stats().rejected], [['innocent'], 0])
    }))
}

test('only what was in flight at a kill repeats', () =>
  withRig(CLUSTER, async (rig) => {
    rig.cluster.moveLeader('others', 0, -1)
    await rig.fill([...recordsOf('events', numbers(50)), ...recordsOf('others', ['waits'])])
    const victim = start(rig)
    await until('the first topic', async () => (await inspectSpool(rig.dir)).pending === 1)
    await victim.kill()
    rig.cluster.moveLeader('others', 0, 1)
    await (await rig.open()).flush()

    assert.equal([rig.cluster.values('events'), rig.cluster.values('others')], [numbers(50), ['waits']])
  }))

for (const [what, name] of [
  ['a folder', 'outbox'],
  ['a folder with a long path', 'x'.repeat(120)],
]) {
  test(`a second process is kept out of ${what} until the first is dead, whatever its process id`, () =>
    withRig(CLUSTER, async (rig) => {
      rig.dir = join(rig.dir, name)
      await rig.fill(recordsOf('events', ['a']))
      await rig.cluster.stopBroker(1)
      const victim = start(rig)
      await victim.said('open')
      await refusal(
        rig.open(),
        'SPOOL_FAILED',
        new RegExp(`already open in ${IS_WINDOWS ? '' : `process ${victim.pid}`}`),
      )
      await victim.kill()
      if (!IS_WINDOWS) {
        // As in a container, where the next process has the dead one's id.
        const [stale] = readdirSync(rig.dir).filter((each) => each.startsWith('lock-'))
        renameSync(join(rig.dir, stale), join(rig.dir, stale.replace(/\d+/, String(process.pid))))
      }
      await rig.cluster.startBroker(1)
      const spool = await rig.open()
      await spool.flush()
      await spool.close()

      assert.equal([rig.cluster.values('events'), readdirSync(rig.dir)], [['a'], ['format']])
    }))
}

test('of many that open one folder at once, no two succeed', () =>
  withRig(CLUSTER, async (rig) => {
    const results = await Promise.allSettled(numbers(4).map(() => rig.open()))
    const refused = results.filter((result) => result.status === 'rejected')
    assert.ok(refused.length >= 3)
    for (const { reason } of refused) assert.match(reason.message, /already open/)
  }))

if (!IS_WINDOWS) {
  test('a write that the system itself cuts short fails clearly, and all before it are delivered', () =>
    withRig(CLUSTER, async (rig) => {
      const limited = ['sh', '-c', 'ulimit -f 40 && exec "$@"', 'sh']
      const { isClean, output } = await start(rig, { fillsFile: true }, limited).ended
      const count = Number(/^(\d+) not-written .*EFBIG.*Lower segmentBytes/m.exec(output)?.[1])

      assert.ok(isClean && count > 10, output)
      assert.equal(
        rig.cluster.values('events').map((value) => value?.trim()),
        numbers(count),
      )
    }))
}

test.run()
