import type { BrokerKind } from './broker-kinds.ts'
import type { Settings } from './settings.ts'

export interface Workload {
  name: string
  title: string
  /** The brokers that a full run uses it on. */
  brokers: BrokerKind[]
  /** The size of a keyless value in bytes, or keyed JSON strings with two headers. */
  records: number | 'json'
  codec: 'none' | 'lz4'
  partitions: number
  /** Only the kafkajs program can do without. */
  idempotent: boolean
  /** `start` is `serial` in a new process each round, timed from outside. */
  mode: 'stream' | 'promises' | 'serial' | 'paced' | 'transactions' | 'start'
  /** Records a second when paced, promises pending, or records in a transaction. */
  amount: number
  /** Where a paced record's latency starts. From its `schedule`, a client that blocks its caller pays for that too. */
  timedFrom: 'call' | 'schedule'
  /** Given to the Millrace under test, and not to an earlier release. */
  millraceOptions: Settings
  clients: string[]
  /** The figure that the chart shows. */
  headline: 'recordsPerSecond' | 'p50Ms' | 'p99Ms'
  /** The shortest round that says anything. */
  minSeconds: number
}

export const NATIVE = ['java', 'librdkafka', 'franz-go']
export const JAVASCRIPT = ['confluent', 'platformatic', 'kafkajs']

const BOTH: BrokerKind[] = ['sink', 'kafka']
const NODE_CLIENTS = ['millrace', ...JAVASCRIPT]

function workload(name: string, title: string, differences: Partial<Workload>): Workload {
  return {
    name,
    title,
    brokers: ['sink'],
    records: 100,
    codec: 'none',
    partitions: 12,
    idempotent: true,
    mode: 'stream',
    amount: 1,
    timedFrom: 'call',
    millraceOptions: {},
    clients: ['millrace', ...NATIVE, ...JAVASCRIPT],
    headline: 'recordsPerSecond',
    minSeconds: 0,
    ...differences,
  }
}

const TRICKLE: Partial<Workload> = { mode: 'paced', headline: 'p50Ms', clients: NODE_CLIENTS }
const ADAPTER: Partial<Workload> = { mode: 'promises', amount: 1000, clients: ['millrace-kafkajs', 'kafkajs'] }

export const WORKLOADS: Workload[] = [
  workload('100b', '100 B', { brokers: BOTH }),
  workload('100b-lz4', '100 B, lz4', { codec: 'lz4' }),
  workload('1kib', '1 KiB', { records: 1024, brokers: BOTH }),
  workload('1kib-lz4', '1 KiB, lz4', { records: 1024, codec: 'lz4' }),
  workload('json', 'JSON', { records: 'json' }),
  workload('json-lz4', 'JSON, lz4', { records: 'json', codec: 'lz4', brokers: BOTH }),
  workload('json-1000p', 'JSON, 1,000 partitions', { records: 'json', partitions: 1000 }),
  workload('500kb', '500 KB', { records: 500_000 }),
  workload('500kb-no-copy', '500 KB, copyValues: false', {
    records: 500_000,
    brokers: [],
    millraceOptions: { copyValues: false },
  }),
  workload('promises', '100 B, 10,000 sends pending', { mode: 'promises', amount: 10_000, clients: NODE_CLIENTS }),
  workload('serial', '100 B, one awaited send at a time', { mode: 'serial', brokers: BOTH }),
  workload('steady', '100 B, 10,000 a second', { mode: 'paced', amount: 10_000, headline: 'p99Ms' }),
  workload('json-paced', 'JSON, 1,000 a second', {
    records: 'json',
    brokers: [],
    mode: 'paced',
    amount: 1000,
    timedFrom: 'schedule',
    headline: 'p50Ms',
  }),
  workload('135-per-s', '100 B, 135 a second', { ...TRICKLE, amount: 135 }),
  workload('1-per-s', '100 B, one a second', { ...TRICKLE, amount: 1, minSeconds: 1 }),
  workload('start', 'Process start to first acknowledgement', { mode: 'start', headline: 'p50Ms' }),
  // kafkajs takes a lock for each idempotent send, so its default is much the harder rival.
  workload('adapter', 'kafkajs code, 1,000 single sends pending', { ...ADAPTER, idempotent: false }),
  workload('adapter-idempotent', 'The same kafkajs code, idempotent', ADAPTER),
  workload('transactions', 'Transactions of 10 records', {
    mode: 'transactions',
    amount: 10,
    brokers: ['kafka'],
    clients: ['millrace', 'java'],
  }),
]

export function workloadNamed(name: string): Workload {
  const found = WORKLOADS.find((workload) => workload.name === name)
  if (!found) throw new Error(`There is no workload '${name}'`)
  return found
}
