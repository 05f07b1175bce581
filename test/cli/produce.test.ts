import { PassThrough, Readable } from 'node:stream'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { gzipSync } from 'node:zlib'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { until } from '../support/kafka/until.ts'
import { asText, closedAddress, fileWith, millrace, numbered, start, withCluster } from './support.ts'

const ONE = { topics: { t: 1 } }
const produce = (b: string[], ...more: string[]) => ['produce', ...b, '-t', 't', ...more]

test("kcat's flags set the partition, key, headers, tombstones and codec", () =>
  withCluster({ topics: { t: 3 } }, async (cluster, b) => {
    const flags = ['-P', '-l', '-p', '2', '-K:', '-Z', '-k', 'usual', '-H', 'a=1=2', '-H', 'b', '-z', 'gzip', '-c', '3']
    const long = 'v'.repeat(500)
    const run = await millrace(produce(b, ...flags), { stdin: `k:${long}\ngone:\n:w\nbeyond:the count\n` })

    assert.equal([run.exitCode, run.stdout, run.stderr], [0, 'Stored 3 records in t.\n', ''])
    const stored = cluster.records('t', { partition: 2 })
    assert.equal(
      stored.map(({ key, value }) => [String(key), value && String(value)]),
      [
        ['k', long],
        ['gone', null],
        ['usual', 'w'],
      ],
    )
    assert.equal(stored[2].headers, [
      ['a', Buffer.from('1=2')],
      ['b', null],
    ])
    assert.is(cluster.batches('t', 2)[0].codec, 'gzip')
  }))

test('bytes that are not text arrive unchanged', () =>
  withCluster(ONE, async (cluster, b) => {
    const value = Buffer.from([0x61, 0xff, 0x00, 0xfe, 0x0d, 0x62])
    await millrace(produce(b), { stdin: Buffer.concat([Buffer.from('first\n'), value]) })
    assert.equal(cluster.records('t')[1].value, value)
  }))

test('a line is sent while its pipe is still open', () =>
  withCluster(ONE, async (cluster, b) => {
    const stdin = new PassThrough()
    const run = start(produce(b), { stdin })
    stdin.write('a\n')
    await until('the line to be stored', () => cluster.values('t').length === 1)
    stdin.end()
    assert.is((await run.done).exitCode, 0)
  }))

test('reading pauses while the broker does not answer', () =>
  withCluster(ONE, async (cluster, b) => {
    const held = cluster.onNext('Produce', 'hold')
    const chunk = Buffer.from(asText(numbered(64, 1023)))
    let takenChunks = 0
    function* chunks() {
      for (; takenChunks < 400; takenChunks++) yield chunk
    }
    const run = start(produce(b, '--json'), { stdin: Readable.from(chunks()) })
    await held.struck
    for (let turn = 0; turn < 1000; turn++) await nextTurn()
    const takenWhileHeld = takenChunks
    held.release()

    assert.is(JSON.parse((await run.done).stdout).stored, 400 * 64)
    assert.ok(takenWhileHeld < 300, `${takenWhileHeld} chunks were taken`)
  }))

test('Ctrl-C delivers what was read, and resuming where it says stores each line once', () =>
  withCluster(ONE, async (cluster, b) => {
    const lines = numbered(20_000, 1000)
    const file = fileWith('big.txt', asText(lines))
    const held = cluster.onNext('Produce', 'hold')
    const run = start(produce(b, file))
    await held.struck
    run.pressCtrlC()
    held.release()
    const { exitCode, stderr } = await run.done
    const [, line] = /Interrupted.*--from-line (\d+)\n/.exec(stderr) ?? []

    assert.equal([exitCode, cluster.values('t').length], [130, Number(line) - 1])
    assert.is((await millrace(produce(b, file, '--from-line', line))).exitCode, 0)
    assert.ok(cluster.values('t').join() === lines.join())
  }))

test('Ctrl-C does not send half a line', () =>
  withCluster(ONE, async (cluster, b) => {
    const stdin = new PassThrough()
    const run = start(produce(b, '--json'), { stdin })
    stdin.write('whole\nhal')
    await until('the line to be stored', () => cluster.values('t').length === 1)
    run.pressCtrlC()
    assert.equal(JSON.parse((await run.done).stdout).resume, { file: '-', line: 2 })
    assert.equal(cluster.values('t'), ['whole'])
  }))

test('a second Ctrl-C stops waiting, and says which records are in doubt', () =>
  withCluster(ONE, async (cluster, b) => {
    const silence = cluster.onNext('Produce', 'store-then-silence')
    const run = start(produce(b), { stdin: 'a\nb\n' })
    await silence.struck
    run.pressCtrlC()
    run.pressCtrlC()
    const { exitCode, stderr } = await run.done
    assert.match(stderr, '2 records may or may not be stored (standard input, lines 1, 2)')
    assert.is(exitCode, 1)
  }))

test('a refused record is named by its file and line, and its neighbours are stored', () =>
  withCluster({ topics: { t: { maxMessageBytes: 1000 } } }, async (cluster, b) => {
    const files = [
      fileWith('a.txt', 'a\nb\n'),
      fileWith('b.txt', `c\n\n${'x'.repeat(2000)}\nd\n`),
      fileWith('c.txt', ''),
    ]
    const { exitCode, stdout, stderr } = await millrace(produce(b, '--json', ...files))
    const { stored, failed, failures, resume } = JSON.parse(stdout)
    const place = { file: files[1], line: 3 }

    assert.equal([exitCode, stored, failed, resume], [1, 4, 1, place])
    assert.equal([failures[0].code, failures[0].outcome], ['MESSAGE_TOO_LARGE', 'not-written'])
    assert.equal(failures[0].places, [place])
    assert.match(stderr, /would be sent twice.*--from-line 3/)
    assert.equal(cluster.values('t'), ['a', 'b', 'c', 'd'])
  }))

test('a failure ends the command though its pipe stays open', () =>
  withCluster(ONE, async (cluster, b) => {
    cluster.onNext('Produce', { error: 'TOPIC_AUTHORIZATION_FAILED' }, { times: 100 })
    const stdin = new PassThrough()
    stdin.write('a\n')
    const { exitCode, stderr } = await millrace(produce(b), { stdin })
    assert.match(stderr, /1 record was not stored.*TOPIC_AUTHORIZATION_FAILED/)
    assert.is(exitCode, 1)
  }))

test('an outage is told, and ridden out', () =>
  withCluster(ONE, async (cluster, b) => {
    const stdin = new PassThrough()
    const run = start(produce(b), { stdin })
    stdin.write('a\n')
    await until('the line to be stored', () => cluster.values('t').length === 1)
    await cluster.stopBroker(1)
    stdin.end('b\n')
    await until('the outage to be told', () => run.stderr.includes('No broker can be reached'))
    await cluster.startBroker(1)
    assert.is((await run.done).exitCode, 0)
    assert.equal(cluster.values('t'), ['a', 'b'])
  }))

test('the lines before a bad one are stored, and it is where to resume', () =>
  withCluster(ONE, async (cluster, b) => {
    const { exitCode, stderr } = await millrace(produce(b, '--format', 'jsonl'), { stdin: '1\n2\n{oops\n4\n' })
    assert.match(stderr, /line 3: It is not JSON.*\n.*--from-line 3/)
    assert.equal([exitCode, cluster.values('t')], [3, ['1', '2']])
  }))

test('skipped lines and warnings are in the result as JSON, even with -q', () =>
  withCluster(ONE, async (cluster, b) => {
    const file = fileWith('a.csv', 'Prices\nsku,cents\na,1\nb\nc,3\n')
    const { exitCode, stdout } = await millrace(produce(b, '--json', '-q', '--on-bad-line', 'skip', file))
    const { stored, skipped, warnings } = JSON.parse(stdout)

    assert.equal([exitCode, stored, skipped], [0, 2, { count: 1, places: [{ file, line: 4 }] }])
    assert.match(warnings[0], /line 2: This is taken as the header/)
    assert.is(warnings[1], `${file}, line 4: Skipped. It has 1 cell, and the header has 2.`)
    assert.equal(cluster.values('t'), ['{"sku":"a","cents":"1"}', '{"sku":"c","cents":"3"}'])
  }))

test('--whole stores each file as it is, though it is gzip, empty or has a byte order mark', () =>
  withCluster(ONE, async (cluster, b) => {
    const contents = [gzipSync('a\nb\n'), Buffer.alloc(0), Buffer.from('\ufeffa\r\n\n'), Buffer.alloc(300_000, 'x\n')]
    const run = await millrace(produce(b, '--whole', ...contents.map((bytes) => fileWith('a.csv', bytes))))
    assert.equal([run.exitCode, run.stderr], [0, ''])
    assert.ok(cluster.records('t').every(({ value }, index) => value?.equals(contents[index])))
    assert.is(cluster.records('t').length, 4)
  }))

test('Ctrl-C sends no part of a whole input, or of an element', () =>
  withCluster(ONE, async (cluster, b) => {
    for (const flags of [['--whole'], []]) {
      const stdin = new PassThrough()
      const run = start(produce(b, ...flags), { stdin })
      stdin.write('[\n{"a":\n')
      await until('the input to be taken', () => stdin.readableLength === 0)
      run.pressCtrlC()
      assert.equal([(await run.done).exitCode, cluster.values('t')], [130, []])
    }
  }))

test('an element is sent while its array is still open, and so is a line that is an array', () =>
  withCluster(ONE, async (cluster, b) => {
    for (const [index, text] of ['[\n{"a": 1}', '[2, 3]\n'].entries()) {
      const stdin = new PassThrough()
      const run = start(produce(b), { stdin })
      stdin.write(text)
      await until('the record to be stored', () => cluster.values('t').length > index)
      run.pressCtrlC()
      await run.done
    }
    assert.equal(cluster.values('t'), ['{"a":1}', '[2, 3]'])
  }))

test('elements that share a line are resumed by their number', () =>
  withCluster(ONE, async (cluster, b) => {
    const args = produce(b, '--key-field', 'id', fileWith('a.json', '[{"id":1},{"no":2},{"id":3}]'))
    assert.match((await millrace(args)).stderr, /record 2: It has no field.*\n.*that record.*--from-line 2/)
    await millrace([...args, '--from-line', '3'])
    assert.equal(cluster.values('t'), ['{"id":1}', '{"id":3}'])
  }))

test('nothing is sent if a later file is missing, or the partition is', () =>
  withCluster(ONE, async (cluster, b) => {
    const file = fileWith('a.txt', 'a\n')
    const missing = await millrace(produce(b, file, `${file}.gone`))
    assert.match(missing.stderr, /a.txt.gone: no such file or directory/)
    const beyond = await millrace(produce(b, file, '-p', '1'))
    assert.match(beyond.stderr, 'There is no partition 1')
    assert.equal([missing.exitCode, beyond.exitCode, cluster.requestCount('Produce')], [3, 2, 0])
  }))

test('a cluster that cannot be reached fails without waiting for input', async () => {
  const { exitCode, stderr } = await millrace(produce(['-b', await closedAddress()]), { stdin: new PassThrough() })
  assert.match(stderr, /ECONNREFUSED.*\nNothing was sent.*doctor/)
  assert.is(exitCode, 4)
})

test('progress shows on a terminal, is erased at the end, and never shows in a pipe', () =>
  withCluster(ONE, async (cluster, b) => {
    const held = cluster.onNext('Produce', 'hold', { times: 2 })
    const inPipe = start(produce(b), { stdin: 'a\n' })
    await held.struck
    const onTerminal = start(produce(b), { stdin: 'b\n', isTerminal: true })
    await until('progress', () => onTerminal.stderr.includes('0 stored, 1 on their way') && held.count === 2)
    held.release()
    assert.ok((await onTerminal.done).stderr.endsWith('\r\x1b[K'))
    assert.is((await inPipe.done).stderr, '')
  }))

test('settings come from the environment, a file and flags, and the later ones win', () =>
  withCluster({ ...ONE, sasl: { users: { ann: 'p=a ss\\é' } } }, async (cluster) => {
    const properties =
      'security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=ann\nclient.id=file\nacks=0\n'
    const env = {
      KAFKA_BROKERS: cluster.brokers[0],
      MILLRACE_CONFIG: fileWith('client.properties', properties),
      MILLRACE_X_SASL_PASSWORD: 'p=a ss\\é',
      MILLRACE_X_CLIENT_ID: 'environment',
    }
    const run = await millrace(produce([], '-X', 'acks=1'), { stdin: 'a\n', env })
    assert.equal([run.exitCode, run.stderr], [0, ''])
    const [{ clientId, body }] = cluster.requests('Produce')
    assert.equal([clientId, (body as { acks: number }).acks], ['file', 1])

    const refused = await millrace(produce([]), { stdin: 'a\n', env: { ...env, MILLRACE_X_SASL_PASSWORD: 'hunter2' } })
    assert.is(refused.exitCode, 4)
    assert.not.match(refused.stderr, 'hunter2')
  }))

test.run()
