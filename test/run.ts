import { existsSync, readdirSync, statSync } from 'node:fs'
import { delimiter, dirname, join, relative, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { parseArgs } from 'node:util'
import { type GuardOptions, runGuarded } from './support/guard-runner.ts'
import type { KafkaCluster } from './support/kafka/cluster.ts'
import { missing } from './support/kafka/needs.ts'
import { findProgram, program } from './support/kafka/programs.ts'
import { providedBrokers, startKafka } from './support/kafka/start.ts'
import { type KafkaVersion, kafkaAtLeast, kafkaVersion, parseKafkaVersion } from './support/kafka/versions.ts'

const USAGE = `Usage: npm test -- [options] [file or part of a path ...]

  --kafka 2.8.2,1.0.2   Run only test/kafka/, against each of these releases (4.4.0, 3.9.1, 2.8.2, 1.0.2)
  --except chaos,spool  Leave out the files whose path contains one of these
  --node node24|PATH    Run the tests under another Node binary
  --jobs N              Files at once (default 2)
  --time-limit-ms N     For each file (default 600000)

KAFKA_BROKERS=host:port uses an existing cluster. With CI=true a skipped test fails.
To install the optional programs: npx tsx test/support/kafka/install.ts`

const ROOT = fileURLToPath(new URL('..', import.meta.url))
const totals = { passed: 0, failed: 0, skipped: 0 }
const failedFiles: string[] = []

function readArguments() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      kafka: { type: 'string' },
      except: { type: 'string' },
      node: { type: 'string', default: process.execPath },
      jobs: { type: 'string', default: '2' },
      'time-limit-ms': { type: 'string', default: '600000' },
    },
  })
  const [jobs, timeLimitMs] = [Number(values.jobs), Number(values['time-limit-ms'])]
  if (!(jobs >= 1 && timeLimitMs >= 1)) throw new Error('--jobs and --time-limit-ms take a positive number')
  const node = values.node === 'node24' ? program('node24') : resolve(values.node)
  if (!existsSync(node)) throw new Error(`There is no Node binary at ${node}`)
  const leftOut = values.except ? selectFiles(values.except.split(',')) : []
  const files = selectFiles(positionals).filter(
    (file) => !leftOut.includes(file) && (!values.kafka || usesRealKafka(file)),
  )
  if (files.length === 0) throw new Error('No test file matches')
  const versions = values.kafka?.split(',').map(parseKafkaVersion) ?? [kafkaVersion]
  return { files, versions, node, jobs, timeLimitMs }
}

function selectFiles(patterns: string[]): string[] {
  const all = readdirSync(join(ROOT, 'test'), { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.test.ts') && !file.includes('node_modules'))
    .map((file) => join('test', file))
    .sort()
  const matches = (pattern: string) => {
    const isFile = statSync(pattern, { throwIfNoEntry: false })?.isFile()
    const found = isFile ? [relative(ROOT, pattern)] : all.filter((file) => file.includes(pattern))
    // Or a renamed file would drop out of a run unnoticed.
    if (found.length === 0) throw new Error(`No test file matches "${pattern}"`)
    return found
  }
  return patterns.length > 0 ? [...new Set(patterns.flatMap(matches))] : all
}

function usesRealKafka(file: string): boolean {
  return file.startsWith('test/kafka/')
}

async function runFile(file: string, label: string, options: GuardOptions): Promise<void> {
  const startMs = performance.now()
  const { passed, failed, skips, faults, output } = await runGuarded(resolve(ROOT, file), options)
  const skipsFail = process.env.CI === 'true'
  const counts = {
    passed,
    failed: failed + faults.length + (skipsFail ? skips.length : 0),
    skipped: skipsFail ? 0 : skips.length,
  }
  const verdict = counts.failed > 0 ? 'FAIL' : passed === 0 && skips.length > 0 ? 'skip' : 'ok  '
  console.log(`${verdict} ${label}  ${passed} in ${((performance.now() - startMs) / 1000).toFixed(1)} s`)
  for (const reason of new Set(skips)) {
    const count = skips.filter((other) => other === reason).length
    console.log(`     ${count} skipped${skipsFail ? ', which fails with CI=true' : ''}: ${reason}`)
  }
  if (counts.failed > 0) {
    console.log([output.trimEnd(), ...faults, ''].join('\n').replace(/^(?=.)/gm, '     '))
    failedFiles.push(label)
  }
  for (const key of ['passed', 'failed', 'skipped'] as const) totals[key] += counts[key]
}

async function runVersion(version: KafkaVersion, settings: ReturnType<typeof readArguments>): Promise<void> {
  const { files, node, jobs, timeLimitMs } = settings
  // KAFKA_BROKERS travels under another name, because the commands under test read it too.
  const env = {
    ...process.env,
    PATH: [dirname(node), process.env.PATH].join(delimiter),
    KAFKA_VERSION: version,
    KAFKA_BROKERS: undefined,
    MILLRACE_TEST_BROKERS: providedBrokers()?.join(),
  }
  const canStart = () => !missing('java') && (kafkaAtLeast('2.8', version) || findProgram('java8') !== undefined)
  let shared: Promise<KafkaCluster> | undefined

  const queue = [...files]
  const work = async () => {
    for (let file = queue.shift(); file; file = queue.shift()) {
      const real = usesRealKafka(file)
      if (real && !env.MILLRACE_TEST_BROKERS && canStart()) {
        shared ??= startKafka({ version })
        env.MILLRACE_TEST_BROKERS = (await shared).brokers.join()
      }
      await runFile(file, real ? `${file} (Kafka ${version})` : file, { node, env, timeLimitMs })
    }
  }
  for (const outcome of await Promise.allSettled(Array.from({ length: jobs }, work))) {
    if (outcome.status === 'rejected') fail(outcome.reason)
  }
  await (await shared?.catch(() => undefined))?.stop()
}

function fail(error: unknown): void {
  console.log(`FAIL ${error instanceof Error ? error.message : error}`)
  totals.failed++
}

if (process.argv.includes('--help')) {
  console.log(USAGE)
} else {
  try {
    const settings = readArguments()
    process.chdir(ROOT)
    for (const version of settings.versions) await runVersion(version, settings)
  } catch (error) {
    fail(error)
  }
  if (failedFiles.length > 0) console.log(`\nFailures in:\n  ${failedFiles.join('\n  ')}`)
  console.log(
    `\n${totals.passed} passed, ${totals.failed} failed${totals.skipped ? `, ${totals.skipped} skipped` : ''}`,
  )
  process.exitCode = totals.failed > 0 ? 1 : 0
}
