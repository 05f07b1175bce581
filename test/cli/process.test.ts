// The built executable and `npm start`, with real pipes and signals.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { writeFile } from 'node:fs/promises'
import { delimiter, dirname, join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { freePort, tether, until } from '../support/kafka/index.ts'
import { asText, EXECUTABLE, fileWith, newFolder, numbered, ROOT, withCluster } from './support.ts'

const bin = newFolder()
writeFileSync(join(bin, 'millrace'), `#!/bin/sh\nexec "${process.execPath}" "${EXECUTABLE}" "$@"\n`, { mode: 0o755 })

function launch(command: string, args: string[], cwd = newFolder(), env = {}) {
  const options = { cwd, env: { PATH: bin + delimiter + process.env.PATH, ...env }, detached: true }
  const child = tether(spawn(command, args, options), { group: true })
  const run = { child, stdout: '', stderr: '' }
  for (const name of ['stdout', 'stderr'] as const)
    child[name].on('data', (text) => Object.assign(run, { [name]: run[name] + text }))
  return Object.assign(run, { done: once(child, 'close').then(([exitCode]) => ({ ...run, exitCode })) })
}

const bash = (script: string) => launch('bash', ['--norc', '-ec', script])
const npmStart = (args: string[], env = {}) =>
  launch(process.execPath, ['--import', 'tsx', 'examples/start.ts', ...args], ROOT, env).done

test('a pipe, a redirected file and a named pipe are each read whole', () =>
  withCluster({ topics: { t: 1 } }, async (cluster, b) => {
    const lines = numbered(5000, 100)
    const file = fileWith('lines.txt', asText(lines).trimEnd())
    const produce = `millrace produce ${b.join(' ')} -t t`
    const { exitCode } = await bash(`cat ${file} | ${produce}; ${produce} < ${file}; ${produce} <(cat ${file})`).done
    assert.is(exitCode, 0)
    assert.ok(cluster.values('t').join() === [lines, lines, lines].join())
  }))

test('a full standard output is one line of error, and a reader that stalls or leaves holds nothing up', () =>
  withCluster({ topics: { t: 1 } }, async (_cluster, b) => {
    const flags = `${b.join(' ')} -t t`
    for (const command of [`seq 50000 | millrace produce ${flags} --print-offsets`, `millrace tail ${flags} -f`]) {
      const { exitCode, stderr } = await bash(`${command} > /dev/full`).done
      assert.match(`${exitCode} ${stderr}`, /^1 millrace: Cannot write to standard output.*no space left.*\n$/, stderr)
    }
    const stalled = launch(process.execPath, [EXECUTABLE, 'tail', ...b, 't', '--from-beginning', '--json'])
    await once(stalled.child.stdout, 'data')
    stalled.child.stdout.pause()
    stalled.child.kill('SIGTERM')
    assert.is((await once(stalled.child, 'exit'))[0], 130)
    stalled.child.stdout.resume()
    const { stdout, stderr } = await bash(`millrace tail ${flags} --from-beginning --values -f | head -1`).done
    assert.equal([stdout, stderr], ['1\n', ''])
  }))

test('Ctrl-C on a whole pipeline does not send the half line that its killed writer leaves', () =>
  withCluster({ topics: { t: 1 } }, async (cluster, b) => {
    const run = bash(`(printf 'whole\\nhal'; exec sleep 600) | millrace produce ${b.join(' ')} -t t`)
    await until('the line to be stored', () => cluster.values('t').length === 1)
    process.kill(-(run.child.pid as number), 'SIGINT')
    assert.match((await run.done).stderr, '--from-line 2')
    assert.equal(cluster.values('t'), ['whole'])
  }))

test('one SIGTERM ends the wait for a named pipe to get a writer', () =>
  withCluster({ topics: { t: 1 } }, async (cluster, b) => {
    const pipe = join(newFolder(), 'log.fifo')
    execFileSync('mkfifo', [pipe])
    const run = launch('millrace', ['produce', ...b, '-t', 't', fileWith('first.txt', 'a\n'), pipe])
    await until('the file before the pipe to be stored', () => cluster.values('t').length === 1)
    run.child.kill('SIGTERM')
    assert.is((await run.done).exitCode, 130)

    const second = launch('millrace', ['produce', ...b, '-t', 't', fileWith('second.txt', 'b\n'), pipe])
    await until('the file before the pipe to be stored', () => cluster.values('t').length === 2)
    await writeFile(pipe, 'late\n')
    assert.equal([(await second.done).exitCode, cluster.values('t')], [0, ['a', 'b', 'late']])
  }))

test('a dry run of an endless input ends when its reader leaves', async () => {
  const { stdout, exitCode } = await bash('yes | millrace produce --dry-run | head -2').done
  assert.equal([exitCode, stdout], [0, 'y\ny\n'])
})

const manual = ['cli', 'conformance'].map((page) => readFileSync(join(ROOT, 'docs', `${page}.md`), 'utf8')).join('\n')
const examples = [...manual.matchAll(/^```sh\n([\s\S]*?)^```/gm)].filter(([, script]) =>
  /^millrace |\| millrace /m.test(script),
)

for (const [index, [, script]] of examples.entries()) {
  test(`shell example ${index + 1} of the manual runs`, () =>
    withCluster({ topics: { orders: 3 } }, async (cluster) => {
      const local = script
        .replaceAll('localhost:9092', cluster.brokers[0])
        .replaceAll('19092', String(await freePort()))
      const { exitCode, stderr } = await bash(local).done
      assert.is(exitCode, 0, stderr)
    }))
}

test('npm start sends events to an embedded cluster, and finds them all', async () => {
  const { exitCode, stdout } = await npmStart([])
  assert.match(
    stdout,
    /count +200,000 records.*\n +rate .*\n +latency .*\n +check +read back 200,000 records: the same/,
  )
  assert.is(exitCode, 0)
})

test("npm start takes a file from the user's folder, and notices a cluster that loses a record", () =>
  withCluster({}, async (cluster) => {
    const env = { KAFKA_BROKERS: cluster.brokers[0], INIT_CWD: dirname(fileWith('a.csv', 'a,b\nx,y\n')) }
    assert.match((await npmStart(['a.csv'], env)).stdout, 'read back 1 record: the same')
    assert.equal(cluster.values(cluster.topics[0]), ['{"a":"x","b":"y"}'])

    cluster.onRequest(({ api }) => {
      const [record] = api === 'Fetch' ? cluster.records(cluster.topics[1]) : []
      if (record) cluster.rollBack(cluster.topics[1], record.partition, 1)
    })
    const { exitCode, stdout } = await npmStart(['a.csv'], env)
    assert.match(stdout, 'read back 0 records: NOT')
    assert.is(exitCode, 1)
  }))

test.run()
