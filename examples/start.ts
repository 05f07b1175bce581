// npm start [-- FILE [FLAGS]]: runs `millrace produce` on made-up events or on a file, then reads the topic back and
// compares it with the input. It uses the cluster in KAFKA_BROKERS, or else an embedded one.
import { createHash, randomBytes } from 'node:crypto'
import { Readable } from 'node:stream'
import { messageOf } from '../lib/api/errors.ts'
import { toAccess, toSecurity } from '../lib/cli/connect.ts'
import { Flags } from '../lib/cli/flags.ts'
import { type Io, processIo } from '../lib/cli/io.ts'
import { runCli } from '../lib/cli/run.ts'
import { readSettings } from '../lib/cli/settings.ts'
import { Terminal } from '../lib/cli/terminal.ts'
import { formatBytes, formatMs, formatRate, plural } from '../lib/cli/units.ts'
import { type Target, withClient } from '../lib/conformance/client.ts'
import { scanLog } from '../lib/conformance/log.ts'
import { createTopic, type Partition } from '../lib/conformance/topics.ts'
import { findCluster } from './cluster.mjs'

const EVENT_COUNT = 200_000
const PARTITION_COUNT = 6
const CREATE_TIMEOUT_MS = 20_000
const READ_TIMEOUT_MS = 600_000

function* events(): Generator<Buffer> {
  const kinds = ['viewed', 'searched', 'added-to-basket', 'paid']
  for (let first = 0; first < EVENT_COUNT; first += 500) {
    let lines = ''
    for (let id = first; id < first + 500; id++) {
      lines += `{"id":${id},"user":"user-${(id * 7919) % 5000}","kind":"${kinds[id % 4]}","cents":${(id * 31) % 9973}}\n`
    }
    yield Buffer.from(lines)
  }
}

/** Stands for a set of records, in whatever order they come. */
class Fingerprint {
  count = 0
  sum = 0

  /** `line` is a record as `produce --dry-run --json` prints it. */
  add(line: string): void {
    this.count++
    this.sum = (this.sum + createHash('sha256').update(line).digest().readUIntBE(0, 6)) % 2 ** 48
  }
}

/** Runs `millrace produce --json`, and gives each line that it prints to `onLine`. */
function produce(args: string[], io: Io, onLine: (line: string) => void): Promise<number> {
  const write: Io['stdout']['write'] = (text, done) => {
    for (const line of text.split('\n').slice(0, -1)) onLine(line)
    done?.()
  }
  const input = fileArgs.length > 0 ? fileArgs : ['--key-field', 'user']
  return runCli(['produce', '--json', ...args, ...input], {
    ...io,
    stdin: { open: () => Readable.from(events()) },
    stdout: { write },
  })
}

function readBack(target: Target, partitions: Partition[]): Promise<Fingerprint> {
  const stored = new Fingerprint()
  return withClient(target, READ_TIMEOUT_MS, async (client) => {
    for (const partition of partitions) {
      await scanLog(client, partition, { maxOffset: Number.POSITIVE_INFINITY }, ({ key, value }) => {
        stored.add(JSON.stringify({ key: key?.toString() ?? null, value: value?.toString() ?? null }))
      })
    }
    return stored
  })
}

async function demonstrate(io: Io): Promise<number> {
  const settings = readSettings(new Flags([], {}), new Terminal(io, { quiet: true }), io)
  const target = { ...toSecurity(settings), seed: toAccess(settings).seeds[0] }
  const topic = `millrace-start-${randomBytes(4).toString('hex')}`
  const what = fileArgs.length > 0 ? 'the file' : plural(EVENT_COUNT, 'made-up event')
  const where = process.env.KAFKA_BROKERS || 'an embedded cluster, which shares this thread'
  console.log(`Sending ${what} to the new topic ${topic} on ${where}.`)

  // First, so that a file that cannot be read leaves no topic behind. Its warnings come again with the real run.
  const expected = new Fingerprint()
  let complaints = ''
  const stderr = { write: (text: string) => (complaints += text) }
  const readCode = await produce(['--dry-run'], { ...io, stderr }, (line) => expected.add(line))
  if (readCode !== 0) {
    process.stderr.write(complaints)
    return readCode
  }

  const wanted = { name: topic, partitions: PARTITION_COUNT, configs: {} }
  const partitions = await withClient(target, CREATE_TIMEOUT_MS, (client) => createTopic(client, wanted, () => {}))
  let result = ''
  const exitCode = await produce(['-t', topic], io, (line) => {
    result = line
  })
  if (exitCode !== 0) return exitCode

  const { stored: count, bytes, elapsedMs, latencyMs } = JSON.parse(result)
  console.log(`  count    ${plural(count, 'record')}, ${formatBytes(bytes)}, in ${formatMs(elapsedMs)}`)
  console.log(`  rate     ${formatRate(count, bytes, elapsedMs)}`)
  console.log(`  latency  p50 ${formatMs(latencyMs.p50)}, p99 ${formatMs(latencyMs.p99)}, at full speed`)
  const stored = await readBack(target, partitions)
  const matches = stored.count === expected.count && stored.sum === expected.sum
  const verdict = matches ? 'the same keys and values as the input' : `NOT the ${expected.count} of the input`
  console.log(`  check    read back ${plural(stored.count, 'record')}: ${verdict}`)
  return matches ? 0 : 1
}

const fileArgs = process.argv.slice(2)
// npm runs scripts in the package's folder, and a file's path is from where the user was.
process.chdir(process.env.INIT_CWD ?? '.')
const cluster = await findCluster()
const brokers = [cluster.brokers].flat().join()
try {
  const env = process.env.KAFKA_BROKERS ? process.env : { KAFKA_BROKERS: brokers }
  process.exitCode = await demonstrate({ ...processIo(), env })
} catch (error) {
  console.error(`That failed: ${messageOf(error)}\nThis can say more: node dist/cli.js doctor -b ${brokers}`)
  process.exitCode = 1
} finally {
  await cluster.close()
}
