import {
  appendFileSync,
  copyFileSync,
  mkdirSync,
  renameSync,
  rmSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs'
import { join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { inspectSpool } from '../../lib/spool/index.ts'
import { until } from '../support/kafka/index.ts'
import { closedAddress, fileWith, millrace, newFolder, start, withCluster } from './support.ts'

interface Scene {
  log: string
  dir: string
  follow(...flags: string[]): ReturnType<typeof start>
  /** Waits until the topic has this many records, and gives them. */
  stored(count: number): Promise<(string | null)[]>
  /** Follows until then, and stops. */
  followTo(count: number, ...flags: string[]): Promise<{ values: (string | null)[]; stderr: string }>
}

const scene = (play: (scene: Scene) => Promise<void>) => () =>
  withCluster({ topics: { logs: 1 } }, async (cluster, b) => {
    const [log, dir] = [join(newFolder(), 'app.log'), join(newFolder(), 'spool')]
    const runs: ReturnType<typeof start>[] = []
    const follow = (...flags: string[]) =>
      runs[runs.push(start(['produce', ...b, '-t', 'logs', '--follow', log, '--spool', dir, ...flags])) - 1]
    const stored = (count: number) =>
      until(`${count} records`, () => cluster.values('logs').length >= count && cluster.values('logs'), 10_000)
    async function followTo(count: number, ...flags: string[]) {
      const run = follow(...flags)
      await stored(count)
      await delay(50)
      run.pressCtrlC()
      assert.is((await run.done).exitCode, 0, run.stderr)
      return { values: cluster.values('logs'), stderr: run.stderr }
    }
    await play({ log, dir, follow, stored, followTo }).finally(() =>
      Promise.all(runs.map((run) => run.pressCtrlC() ?? run.done)),
    )
  })

/** Files are ordered by their time of birth, which some systems keep only to a few milliseconds. */
async function rotate(log: string, text: string, ...renames: [string, string][]): Promise<void> {
  await delay(20)
  for (const [from, to] of renames) renameSync(log + from, log + to)
  writeFileSync(log, text)
}

test(
  'a half-written line waits for its end, through a restart',
  scene(async ({ log, followTo }) => {
    writeFileSync(log, '\ufeffone\r\n\ntw')
    assert.equal((await followTo(1)).values, ['one'])
    appendFileSync(log, 'o\nthree\n')
    assert.equal(await followTo(3), { values: ['one', 'two', 'three'], stderr: '' })
  }),
)

test(
  'after a rename, the old file is read to its end before the new one',
  scene(async ({ log, follow, stored }) => {
    writeFileSync(log, 'one\n')
    follow()
    await stored(1)
    await rotate(log, '', ['', '.1'])
    await delay(700)
    appendFileSync(`${log}.1`, 'two\nunended')
    appendFileSync(log, 'three\n')
    assert.equal(await stored(4), ['one', 'two', 'unended', 'three'])
  }),
)

test(
  "files that were rotated while it was down are read in order, and not a backup or a neighbour's log",
  scene(async ({ log, followTo }) => {
    writeFileSync(`${log}.1`, 'before\n')
    await rotate(log, 'one\n')
    await followTo(1)
    appendFileSync(log, 'two\n')
    await rotate(log, 'three\n', ['.1', '.2'], ['', '.1'])
    await rotate(log, 'four\n', ['.2', '.3'], ['.1', '.2'], ['', '.1'])
    copyFileSync(`${log}.2`, `${log}.bak`)
    writeFileSync(log.replace('app.log', 'app-2.log'), 'foreign\n')
    assert.equal(await followTo(4), { values: ['one', 'two', 'three', 'four'], stderr: '' })
  }),
)

test(
  'files that were rotated within one tick of the clock are all read, whichever way their numbers run',
  scene(async ({ log, followTo }) => {
    writeFileSync(log, '0\n')
    await followTo(1)
    await delay(20)
    for (let file = 1; file <= 9; file++) {
      for (let age = file; age > 0; age--) renameSync(age > 1 ? `${log}.${age - 1}` : log, `${log}.${age}`)
      writeFileSync(log, `${file}\n`)
    }
    await followTo(10)
    await delay(20)
    for (let file = 10; file < 20; file++) {
      renameSync(log, `${log}-${file}`)
      writeFileSync(log, `${file}\n`)
    }
    assert.equal(
      (await followTo(20)).values,
      Array.from({ length: 20 }, (_, file) => `${file}`),
    )
  }),
)

test(
  "behind a link, rotations are found beside its target, and a numbered neighbour's are not taken for them",
  scene(async ({ log, followTo }) => {
    const target = join(newFolder(), 'w1.log')
    writeFileSync(target, 'one\n')
    symlinkSync(target, log)
    await followTo(1)
    appendFileSync(target, 'two\n')
    await rotate(target, 'three\n', ['', '.1'])
    writeFileSync(target.replace('w1.log', 'w2.log.1'), 'foreign\n')
    await rotate(target, 'four\n', ['.1', '.2'], ['', '.1'])
    assert.equal(await followTo(4), { values: ['one', 'two', 'three', 'four'], stderr: '' })
  }),
)

test(
  'a copy that has been read is not read again at the next rotation, nor is a file that a longer copy replaces',
  scene(async ({ log, follow, stored }) => {
    writeFileSync(log, 'one\n')
    follow()
    await stored(1)
    await delay(20)
    copyFileSync(log, `${log}.1`)
    writeFileSync(log, 'two\n')
    await stored(2)
    await rotate(log, 'three\n', ['.1', '.2'], ['', '.1'])
    await stored(3)
    writeFileSync(`${log}.new`, 'three\nfour\n')
    renameSync(`${log}.new`, log)
    assert.equal(await stored(4), ['one', 'two', 'three', 'four'])
  }),
)

test(
  'a rotation that was compressed before it could be read is told of, and so is a change of file',
  scene(async ({ log, follow, stored, followTo }) => {
    writeFileSync(log, 'one\n')
    const run = follow()
    await stored(1)
    for (const age of [1, 2]) writeFileSync(`${log}.${age}.gz`, 'compressed')
    rmSync(log)
    writeFileSync(log, 'three\n')
    await stored(2)
    assert.match(run.stderr, 'may have been compressed, and gone unread')
    run.pressCtrlC()
    await run.done

    renameSync(log, join(log, '../other.log'))
    writeFileSync(log, 'four\n')
    assert.match((await followTo(3)).stderr, /last followed .*other\.log/)
  }),
)

test(
  'a file that was empty at the first run is found after its rotation',
  scene(async ({ log, follow, followTo }) => {
    writeFileSync(log, '')
    const run = follow()
    await delay(500)
    run.pressCtrlC()
    await run.done
    appendFileSync(log, 'one\n')
    await rotate(log, 'two\n', ['', '.1'])
    assert.equal((await followTo(2)).values, ['one', 'two'])
  }),
)

test(
  'a truncation is followed and told of, though the file has grown past the old place',
  scene(async ({ log, follow, stored }) => {
    writeFileSync(log, 'one\n')
    const run = follow('-q')
    await stored(1)
    writeFileSync(log, 'a longer line\n')
    assert.equal(await stored(2), ['one', 'a longer line'])
    assert.match(run.stderr, 'may have gone unread')
  }),
)

test(
  'after a copy and a truncation, the rest is read from the copy',
  scene(async ({ log, followTo }) => {
    writeFileSync(log, 'one\n')
    await followTo(1)
    appendFileSync(log, 'two\n')
    copyFileSync(log, `${log}.1`)
    truncateSync(log)
    appendFileSync(log, 'three\n')
    assert.equal((await followTo(3)).values, ['one', 'two', 'three'])
  }),
)

test(
  'a file that has gone is told of, and its successor is read from its start',
  scene(async ({ log, followTo }) => {
    writeFileSync(log, 'one\n')
    await followTo(1)
    rmSync(log)
    writeFileSync(log, 'uno\ntwo\n')
    const { values, stderr } = await followTo(3)
    assert.equal(values, ['one', 'uno', 'two'])
    assert.match(stderr, 'gone unread')
  }),
)

test(
  'a bad or endless line stops it, and the remedy that it names goes on past that line',
  scene(async ({ log, follow, followTo }) => {
    writeFileSync(log, `{"n":1}\nnot json\n${'x'.repeat(17 * 2 ** 20)}\n{"n":2}\n`)
    const { exitCode, stderr } = await follow('--format', 'jsonl').done
    assert.is(exitCode, 3)
    assert.match(stderr, /line 2: It is not JSON.*--on-bad-line skip/)

    const skipping = await followTo(2, '--format', 'jsonl', '--on-bad-line', 'skip')

    assert.equal(skipping.values, ['{"n":1}', '{"n":2}'])
    assert.match(skipping.stderr, /line 3: Skipped.*2 bad lines skipped/s)
  }),
)

test(
  'UTF-16, a table and a folder are refused',
  scene(async ({ log, follow }) => {
    writeFileSync(log, Buffer.from('\ufeffone\n', 'utf16le'))
    assert.match((await follow().done).stderr, 'is UTF-16')
    assert.match((await follow('--format', 'csv').done).stderr, '--format lines')
    rmSync(log)
    mkdirSync(log)
    assert.match((await follow().done).stderr, 'regular file')
  }),
)

test('the command lists, purges and discards with no broker', async () => {
  const dir = newFolder()
  await millrace(['produce', '-b', await closedAddress(), '-t', 'logs', '--spool', dir, '--wait-ms', '0'], {
    stdin: 'one\ntwo\n',
  })

  assert.match((await millrace(['spool', dir, '--waiting'])).stdout, /"one".*"two"/s)
  assert.equal([(await millrace(['spool', dir, '--discard'])).exitCode, (await inspectSpool(dir)).pending], [0, 2])
  assert.match((await millrace(['spool', dir, '--purge', '-t', 'logs'])).stdout, '2 records deleted')
  assert.is((await inspectSpool(dir)).pending, 0)
})

test('a record that is too large is not followed by a warning about the broker', () =>
  withCluster({ topics: { logs: { maxMessageBytes: 300_000 } } }, async (cluster, b) => {
    cluster.setLatency(5)
    const lines = Array.from({ length: 40 }, (_, index) => 'x'.repeat(index === 20 ? 400_000 : 200_000))
    const { stderr } = await millrace([
      'produce',
      ...b,
      '-t',
      'logs',
      '--spool',
      newFolder(),
      fileWith('large', lines.join('\n')),
    ])
    assert.match(stderr, 'set aside')
    assert.not.match(stderr, /restart|Trying again/)
  }))

test.run()
