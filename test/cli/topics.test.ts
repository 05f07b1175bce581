import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { millrace, withCluster } from './support.ts'

test('a topic is created once, listed and described, and a different one of its name is reported', () =>
  withCluster({ brokers: 2 }, async (_cluster, b) => {
    const create = (...flags: string[]) => millrace(['topics', 'create', 'orders', ...b, ...flags])
    const flags = ['--partitions', '2', '-r', '2', '--set', 'max.message.bytes=5000']
    assert.is((await create(...flags)).stdout, 'Created topic orders.\n')
    assert.match(await create(...flags).then(({ exitCode, stdout }) => `${exitCode} ${stdout}`), /^0 .*exists already/)
    assert.match(
      await create('-p', '3').then(({ exitCode, stderr }) => `${exitCode} ${stderr}`),
      /^1 .*partitions 2, not 3/,
    )
    await millrace(['produce', ...b, '-t', 'orders', '-p', '1'], { stdin: 'a\nb\n' })

    assert.is((await millrace(['topics', ...b])).stdout, 'TOPIC   PARTITIONS  REPLICAS\norders  2           2\n')
    const { partitions, settings } = JSON.parse(
      (await millrace(['topics', 'describe', 'orders', ...b, '--json'])).stdout,
    )
    assert.equal([partitions.map(({ endOffset }) => endOffset), settings['max.message.bytes']], [[0, 2], '5000'])
  }))

test('a topic with a partition down is still listed and described', () =>
  withCluster({ brokers: 2, topics: { t: { partitions: 2, replicationFactor: 1 } } }, async (cluster, b) => {
    await cluster.stopBroker(cluster.leaderOf('t', 1))
    assert.match((await millrace(['topics', ...b])).stdout, '1 partition with no leader')
    assert.match((await millrace(['topics', '-t', 't', ...b])).stdout, /\n0 +\d +\d +\d +0 +0\n1 +none .*\? +\?\n/)
  }))

test("a broker's refusal names our flag", () =>
  withCluster({}, async (_cluster, b) => {
    const { exitCode, stderr } = await millrace(['topics', 'create', 't', '-r', '3', ...b])
    assert.equal([exitCode, /Lower --replication-factor/.test(stderr)], [4, true])
  }))

test.run()
