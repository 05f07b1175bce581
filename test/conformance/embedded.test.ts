import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { type ConformanceOptions, formatReport, listChecks, runConformance } from '../../lib/conformance/index.ts'
import { type Cluster, type ClusterOptions, type Rule, startCluster } from '../../lib/testing/index.ts'
import { NEEDS_NEWER_NODE, namesOf } from './results.ts'

async function against(
  clusterOptions: ClusterOptions,
  options: Partial<ConformanceOptions> = {},
  prepare = (_: Cluster): unknown => null,
) {
  const cluster = await startCluster(clusterOptions)
  try {
    prepare(cluster)
    const report = await runConformance({ brokers: cluster.brokers, ...options })
    return { report, topics: cluster.topics, first: report.results[0] }
  } finally {
    await cluster.close()
  }
}

const rejection = (promise: Promise<unknown>) =>
  promise.then(
    () => assert.unreachable('it should reject'),
    (error) => error,
  )

test('an embedded cluster of three brokers passes every check, and keeps only the topics it had', async () => {
  const { report, topics } = await against({ brokers: 3, topics: { orders: 1 } })

  assert.equal(namesOf(report, 'fail'), [], formatReport(report))
  assert.equal(namesOf(report, 'unsupported'), NEEDS_NEWER_NODE)
  assert.is(new Set(report.results.map(({ name }) => name)).size, listChecks().length)
  assert.equal(
    report.results.filter(({ expected, actual }) => !expected || !actual),
    [],
  )
  assert.equal([topics, report.leftoverTopics], [['orders'], []])
})

const CAUGHT_BY: Record<Rule, string[]> = {
  crc: ['validation.crc'],
  sequence: ['sequences.older-duplicate', 'sequences.gap', 'sequences.gap-filled', 'sequences.overlap'],
  duplicate: ['sequences.duplicate', 'sequences.last-five', 'sequences.new-connection'],
  epoch: ['epochs.stale'],
  size: ['sizes.over-limit', 'sizes.whole-batch'],
  fencing: ['fenced-write', 'fenced-commit', 'late-requests'].map((name) => `transactions-v2.${name}`),
  isolation: ['abort', 'open', 'several-topics', 'fenced-write', 'fenced-commit', 'timeout', 'late-requests'].map(
    (name) => `transactions-v2.${name}`,
  ),
  'compacted-key': ['validation.compacted-null-key'],
  timestamp: ['timestamps.too-far-ahead'],
  acks: ['acks.none', 'acks.none-refused', 'acks.invalid'],
  'record-count': ['validation.record-count'],
}

for (const [breakRule, checks] of Object.entries(CAUGHT_BY) as [Rule, string[]][]) {
  const group = checks[0].split('.')[0]
  test(`a cluster that breaks the ${breakRule} rule fails just the ${group} checks for it`, async () => {
    const { report } = await against({ breakRule }, { only: [group] })
    assert.equal(namesOf(report, 'fail'), checks)
  })
}

test('a write that is refused yet stored is caught by the log alone', async () => {
  const lie = { error: 'INVALID_REQUIRED_ACKS', store: true } as const
  const { first } = await against({ breakRule: 'acks' }, { only: ['acks.invalid'] }, (cluster) =>
    cluster.onNext('Produce', lie),
  )
  assert.equal([first.status, first.expected, first.actual], ['fail', "log [ 'end' ]", "log [ 'a', 'end' ]"])
})

test('acknowledged records that cannot be fetched fail the round trips', async () => {
  const loseWrites = (cluster: Cluster) =>
    cluster.onRequest(({ api }) => {
      const [topic] = cluster.topics
      if (api === 'Fetch' && cluster.records(topic).length > 0) cluster.rollBack(topic, 0, 1)
    })
  const { report } = await against({}, { only: ['records'] }, loseWrites)
  assert.equal([report.passed, report.failed], [0, listChecks(['records']).length])
})

test('a version that is not advertised is unsupported, not failed', async () => {
  const { first } = await against({ profile: '3.9' }, { only: ['produce.v13'] })
  assert.equal([first.status, first.expected, first.actual], ['unsupported', 'Produce v13', 'the broker has v0 to v11'])
})

test('without the admin APIs topics are created automatically and reported as left over', async () => {
  const versions = { CreateTopics: null, DeleteTopics: null }
  const { report, topics } = await against({ versions }, { only: ['records.binary', 'sizes.at-limit'] })

  assert.equal(
    report.results.map(({ status }) => status),
    ['pass', 'unsupported'],
  )
  assert.is(topics.length, 1)
  assert.equal(report.leftoverTopics, topics)
})

test('a broker that goes silent fails one check at its time limit, and the topic is still deleted', async () => {
  const options = { only: ['produce.v3', 'produce.v4'], timeoutMs: 3000 }
  const { report, first, topics } = await against({}, options, (cluster) => cluster.onNext('Produce', 'silence'))

  assert.equal(
    report.results.map(({ status }) => status),
    ['fail', 'pass'],
  )
  assert.match(first.actual, 'did not answer Produce v3: timed out after 3000 ms')
  assert.equal(topics, [])
})

test('a signal ends the run after the current check', async () => {
  const controller = new AbortController()
  const { report, topics } = await against({}, { signal: controller.signal, onResult: () => controller.abort() })
  assert.equal([report.results.length, topics], [1, []])
})

test('a seed that is down is passed over', async () => {
  const [down, up] = await Promise.all([startCluster(), startCluster()])
  const brokers = [...down.brokers, ...up.brokers].join()
  await down.close()
  const report = await runConformance({ brokers, only: ['produce.v3'] }).finally(() => up.close())
  assert.is(report.passed, 1, formatReport(report))
})

test('a wrong password is one error that does not show it', async () => {
  const sasl = { mechanism: 'plain', username: 'alice', password: 'wrong-secret' } as const
  const error = await rejection(against({ sasl: { users: { alice: 'right' } } }, { sasl }))
  assert.match(error.message, 'SASL_AUTHENTICATION_FAILED')
  assert.not.match(error.message, 'wrong-secret')
})

test('a tls function that never answers cannot hang the run', async () => {
  const error = await rejection(against({}, { tls: () => new Promise(() => {}), timeoutMs: 50 }))
  assert.match(error.message, 'timed out after 50 ms')
})

for (const [what, options, hint] of [
  ['a misspelt check', { only: ['sequences.gaps'] }, "Did you mean 'sequences.gap'?"],
  ['a URL for a broker', { brokers: 'kafka://127.0.0.1:1' }, 'host:port'],
  ['no brokers', { brokers: undefined }, 'options.brokers'],
  ['a time limit of 0', { timeoutMs: 0 }, 'options.timeoutMs'],
] as [string, Partial<ConformanceOptions>, string][]) {
  test(`${what} is refused with the remedy`, async () => {
    const error = await rejection(against({}, options))
    assert.is(error.code, 'INVALID_CONFIG')
    assert.match(error.message, hint)
  })
}

test.run()
