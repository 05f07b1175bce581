// What people type out of habit from kcat, kafka-console-producer and rpk.
import { execFileSync } from 'node:child_process'
import * as assert from 'uvu/assert'
import { optionsFromProperties } from '../../lib/index.ts'
import { needs, program } from '../support/kafka/index.ts'
import { fileWith, millrace, withCluster } from './support.ts'

const test = needs('kcat')

test("the console producer's flags, rpk's headers and librdkafka's properties work", () =>
  withCluster({ topics: { t: 1 } }, async (cluster, [, address]) => {
    const file = fileWith('client.properties', 'client.id=from-file\n')
    const flags = `--bootstrap-server ${address} --topic t --producer.config ${file} --producer-property acks=1
      --compression-codec gzip -H k:v:w -H ns:name=x -H alone -X socket.keepalive.enable=true -X topic.metadata.refresh.sparse=true`
    const { exitCode } = await millrace(['produce', ...flags.split(/\s+/)], { stdin: 'a'.repeat(500) })

    const [{ headers }] = cluster.records('t')
    assert.equal(
      [exitCode, cluster.batches('t')[0].codec, cluster.requests('Produce')[0].clientId],
      [0, 'gzip', 'from-file'],
    )
    assert.equal(
      headers.map(([name, value]) => `${name} ${value}`),
      ['k v:w', 'ns:name x', 'alone null'],
    )
  }))

test("kcat's file is read, unless the brokers are named elsewhere", () =>
  withCluster({ topics: { t: 1 } }, async (cluster, b) => {
    const env = { KCAT_CONFIG: fileWith('kcat.conf', `bootstrap.servers=${b[1]}\nclient.id=kcat\n`) }
    await millrace(['produce', '-t', 't'], { stdin: 'a', env })
    const { stderr } = await millrace(['produce', '-t', 't', ...b], { stdin: 'b', env })
    assert.equal(
      cluster.requests('Produce').map(({ clientId }) => clientId === 'kcat'),
      [true, false],
    )
    assert.match(stderr, '-F "$KCAT_CONFIG"')
  }))

test('the rest is answered with what to use here', async () => {
  for (const [line, answer] of Object.entries({
    '-b HOST -C -t t': 'millrace tail',
    '-L -b HOST': 'millrace topics',
    'produce -C': 'millrace tail',
    'consume t': 'millrace tail',
    'produce -T': '--print-offsets',
    'produce --acks 1': '-X acks=',
    'produce -t t --property parse.key=true': "-K '\\t'",
    'produce -t t -X tls.ca=ca.pem': "tls.ca is another tool's property. Use -X ssl.ca.location=",
    'tail -e': 'Leave it out',
    'topics --describe': 'topics describe TOPIC',
  })) {
    const { exitCode, stderr } = await millrace(line.split(' '))
    assert.match(stderr, answer)
    assert.is(exitCode, 2)
  }
})

test('every property that librdkafka lists is known', () => {
  const rows = String(execFileSync(program('kcat'), ['-X', 'list'])).matchAll(/^([a-z]\S+) +\|.*\|(.*)$/gm)
  // Those that only C code can set.
  const names = [...rows].filter(([, , text]) => !/Type: see dedicated API/.test(text)).map(([, name]) => name)
  const isUnknown = (name: string) => {
    try {
      return optionsFromProperties(`${name}=1`).unused.some(({ reason }) => /no such setting/.test(reason))
    } catch {
      return false
    }
  }
  assert.ok(names.length > 100)
  assert.equal(names.filter(isUnknown), [])
})

test("messages name properties, and not the library's options", () =>
  withCluster({ topics: { t: 1 } }, async (_cluster, b) => {
    for (const flags of [
      '-X linger.ms=5000 -X delivery.timeout.ms=1000',
      '-X enable.idempotence=true -X acks=1',
      '-X max.request.size=1024',
      '-X buffer.memory=1',
      '-X retries=3',
      '-X request.timeout.ms=0',
    ]) {
      const { stderr } = await millrace(['produce', ...b, '-t', 't', ...flags.split(' ')], { stdin: 'x'.repeat(5000) })
      assert.match(stderr, /\w\.\w|retries/, flags)
      assert.not.match(stderr, /\b[a-z]+[A-Z]\w+|\boption\b/, stderr)
    }
  }))

test('--print-offsets gives each record its place in the file and in the log', () =>
  withCluster({ topics: { t: 3 } }, async (cluster, b) => {
    const args = ['produce', ...b, '-t', 't', '-K', ':', '--print-offsets']
    const { stdout } = await millrace([...args, '--json'], { stdin: 'a:1\nb:2\n\nc:4\na:5\n' })
    const told = stdout
      .split('\n')
      .slice(0, -2)
      .map((line) => JSON.parse(line))
    assert.equal(
      told.map(({ line, partition, offset }) => `${line} ${partition} ${offset}`).sort(),
      cluster
        .records('t')
        .map(({ value, partition, offset }) => `${value} ${partition} ${offset}`)
        .sort(),
    )
    assert.is(told.length, 4)
    assert.match((await millrace(args, { stdin: 'a:6' })).stdout, /^standard input, line 1: partition \d, offset \d\n/)
  }))

test.run()
