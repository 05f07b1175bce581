import { cursor } from './admin.ts'
import { callJava, type JavaClient } from './java.ts'
import { runProgram } from './processes.ts'
import { program } from './programs.ts'

/** A record as another client read it. Null and empty differ. */
export interface StoredRecord {
  partition: number
  offset: number
  timestamp: number
  key: Buffer | null
  value: Buffer | null
  headers: [name: string, value: Buffer | null][]
}

/** How to read a topic. */
export interface ReadOptions {
  /** Leaves out aborted records and stops at the first open transaction. */
  readCommitted?: boolean
  /** Choose `3.9.1` for an embedded cluster that poses as a broker older than 2.1. */
  client?: JavaClient
}

/** Passes each record of a topic, as Kafka's own consumer reads it, to `onRecord`. Partitions interleave. */
export function scanWithJava(
  brokers: readonly string[],
  topic: string,
  onRecord: (record: StoredRecord) => void,
  { readCommitted, client }: ReadOptions = {},
): Promise<void> {
  const decode = (payload: Buffer) => {
    const { int32, int64, bytes, array } = cursor(payload)
    const header = (): StoredRecord['headers'][number] => [String(bytes()), bytes()]
    onRecord({
      partition: int32(),
      offset: int64(),
      timestamp: int64(),
      key: bytes(),
      value: bytes(),
      headers: array(header),
    })
  }
  return callJava(['read', brokers.join(), topic, isolationLevel(readCommitted)], decode, client)
}

/** A whole topic as Kafka's own consumer reads it, by partition and then offset. */
export async function readWithJava(
  brokers: readonly string[],
  topic: string,
  options?: ReadOptions,
): Promise<StoredRecord[]> {
  const records: StoredRecord[] = []
  await scanWithJava(brokers, topic, (record) => records.push(record), options)
  return records.sort(byPartition)
}

/** The partition that Java's producer picks for each key. */
export async function javaPartitions(
  keys: readonly (string | Uint8Array)[],
  partitionCount: number,
): Promise<number[]> {
  let partitions: number[] = []
  const encoded = keys.map((key) => Buffer.from(key).toString('base64'))
  await callJava(['partition', String(partitionCount), ...encoded], (payload) => {
    partitions = keys.map((_, index) => payload.readInt32BE(4 * index))
  })
  return partitions
}

/** A record as kcat read it. kcat prints headers only as text, such as `a=1,b=NULL`. */
export type KcatRecord = Omit<StoredRecord, 'headers'> & { headers: string }

const KCAT_RECORD_END = '<end of record>'

/** A whole topic as librdkafka reads it, with CRCs checked, by partition and then offset. */
export async function readWithKcat(
  brokers: readonly string[],
  topic: string,
  { readCommitted }: Pick<ReadOptions, 'readCommitted'> = {},
): Promise<KcatRecord[]> {
  const settings = ['check.crcs=true', 'fetch.wait.max.ms=10', `isolation.level=${isolationLevel(readCommitted)}`]
  const args = ['-C', '-q', '-e', '-o', 'beginning', '-b', brokers.join(), '-t', topic]
  const format = ['-f', `%p %o %T %K %S:%k%s%h${KCAT_RECORD_END}`, ...settings.flatMap((setting) => ['-X', setting])]
  const output = await runProgram(program('kcat'), [...args, ...format], { timeoutMs: 120_000 })
  const records: KcatRecord[] = []
  let position = 0
  const take = (length: number) => {
    if (length < 0) return null
    position += length
    return output.subarray(position - length, position)
  }
  const textBefore = (mark: string) => {
    const end = output.indexOf(mark, position)
    if (end < 0) throw new Error(`kcat's output breaks off at byte ${position}`)
    const text = output.toString('utf8', position, end)
    position = end + mark.length
    return text
  }
  while (position < output.length) {
    const [partition, offset, timestamp, keyBytes, valueBytes] = textBefore(':').split(' ').map(Number)
    const [key, value] = [take(keyBytes), take(valueBytes)]
    records.push({ partition, offset, timestamp, key, value, headers: textBefore(KCAT_RECORD_END) })
  }
  return records.sort(byPartition)
}

function isolationLevel(readCommitted = false): string {
  return readCommitted ? 'read_committed' : 'read_uncommitted'
}

function byPartition(a: { partition: number }, b: { partition: number }): number {
  return a.partition - b.partition
}
