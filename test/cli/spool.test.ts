import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { PassThrough } from 'node:stream'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { until } from '../support/kafka/until.ts'
import { asText, closedAddress, fileWith, millrace, newFolder, numbered, start, withCluster } from './support.ts'

const PATIENT = ['--wait-ms', '120000']
const LARGE = 'x'.repeat(2000)
const produce = (b: string[], dir: string, ...more: string[]) => ['produce', ...b, '-t', 't', '--spool', dir, ...more]
const json = async (args: string[], stdin = '') => JSON.parse((await millrace([...args, '--json'], { stdin })).stdout)

test('records that are spooled while Kafka is down are shown, and sent later in order', async () => {
  const dir = newFolder()
  const down = ['-b', await closedAddress(), '--wait-ms', '0']
  const spooled = await millrace(produce(down, dir, '-K:', '-H', 'h=1'), { stdin: 'k:a\nk:b\n' })
  assert.match(spooled.stderr, /2 records left in the spool[\s\S]*--send/)
  assert.is(spooled.exitCode, 0)
  assert.match((await millrace(['spool', dir])).stdout, /^t +2 +0 +0 /m)
  assert.is((await millrace(['spool', dir, '--send', ...down])).exitCode, 1)

  await withCluster({ topics: { t: 2 } }, async (cluster, b) => {
    const { delivered, pending, exitCode } = await json(['spool', dir, '--send', ...b, ...PATIENT])
    assert.equal([delivered, pending, exitCode], [2, 0, 0])
    assert.equal(
      cluster.records('t').map(({ key, value, headers }) => `${key} ${value} ${headers}`),
      ['k a h,1', 'k b h,1'],
    )
  })
})

test('a refused record is set aside and listed, and can be resent or discarded by its id', () =>
  withCluster({ topics: { t: { maxMessageBytes: 1000 } } }, async (cluster, b) => {
    const dir = newFolder()
    const { exitCode, spool } = await json(produce(b, dir, ...PATIENT), `a\n1${LARGE}\n2${LARGE}\nb\n`)
    assert.equal([exitCode, spool], [1, { delivered: 2, pending: 0, setAside: 2, lost: 0 }])
    assert.match((await millrace(['spool', dir, '--list'])).stdout, /value "1x+…" \(2.0 kB\)\n.*MESSAGE_TOO_LARGE/)
    const { stdout } = await millrace(['spool', dir, '--list', '--json'])
    const [first, second] = stdout.split('\n', 2).map((line) => JSON.parse(line))
    assert.is(Buffer.from(first.value, 'base64').toString(), `1${LARGE}`)

    cluster.configureTopic('t', { maxMessageBytes: 10_000 })
    assert.is((await json(['spool', dir, '--discard', '--id', first.id, ...b, ...PATIENT])).chosen, 1)
    assert.is((await json(['spool', dir, '--resend', '--id', second.id, ...b, ...PATIENT])).exitCode, 0)
    assert.equal(cluster.values('t'), ['a', 'b', `2${LARGE}`])
    assert.is((await json(['spool', dir])).rejected, 0)
  }))

test('a full spool pauses the input, and after Ctrl-C and a resume no line is missing', async () => {
  const dir = newFolder()
  const lines = numbered(3000, 1000)
  const file = fileWith('big.txt', asText(lines))
  const run = start(produce(['-b', await closedAddress()], dir, '--spool-mib', '1', '--json', file))
  await until('the spool to fill', () => run.stderr.includes('nearly full'))
  run.pressCtrlC()
  const { stored, resume, exitCode } = JSON.parse((await run.done).stdout)
  assert.equal([exitCode, resume.line, (await json(['spool', dir])).pending], [130, stored + 1, stored])

  await withCluster({ topics: { t: 1 } }, async (cluster, b) => {
    await millrace(produce(b, dir, '--from-line', String(resume.line), ...PATIENT, file))
    assert.ok(cluster.values('t').join() === lines.join())
  })
})

test('a spool that is in use can be shown but not opened', () =>
  withCluster({ topics: { t: 1 } }, async (cluster, b) => {
    const dir = newFolder()
    const stdin = new PassThrough()
    const run = start(produce(b, dir, ...PATIENT), { stdin })
    stdin.write('a\n')
    await until('the line to be stored', () => cluster.values('t').length === 1)
    const [shown, opened] = [await millrace(['spool', dir]), await millrace(['spool', dir, '--send', ...b])]
    stdin.end()
    assert.equal([shown.exitCode, opened.exitCode, (await run.done).exitCode], [0, 4, 0])
  }))

test('a mistyped folder does not become a spool', async () => {
  const dir = join(newFolder(), 'typo')
  const { exitCode } = await millrace(['spool', dir, '--send', '-b', await closedAddress()])
  assert.equal([exitCode, existsSync(dir)], [4, false])
})

test.run()
