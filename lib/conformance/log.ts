import { errorName, NONE } from '../../protocol/error-codes.ts'
import { messageOf } from '../api/errors.ts'
import {
  AT,
  type Batch,
  type BatchRecord,
  checksumOf,
  hasBatchHeader,
  readBatch,
  recordsOf,
} from '../testing/wire/batch.ts'
import { FETCH, type Fetched } from './apis.ts'
import type { PlainRecord } from './batch.ts'
import type { Client } from './client.ts'
import type { Partition } from './topics.ts'

/** More than any check writes. */
const MAX_OFFSET = 100_000

/** A partition as a consumer sees it. */
export interface Log {
  records: (PlainRecord & { offset: number })[]
  hasOpenTransaction: boolean
}

/** A whole partition, with its bytes as Latin-1 text. */
export async function readLog(client: Client, partition: Partition, { committedOnly = false } = {}): Promise<Log> {
  const records: Log['records'] = []
  const end = await scanLog(client, partition, { committedOnly }, ({ key, value, headers, timestamp }, offset) => {
    records.push({
      offset,
      key: text(key),
      value: text(value),
      headers: headers.map(([name, bytes]) => [name, text(bytes)]),
      timestamp,
    })
  })
  return { records, ...end }
}

/** Fetches a partition from its start to its end, checking CRCs. Transaction markers are left out. */
export async function scanLog(
  client: Client,
  partition: Partition,
  { committedOnly = false, maxOffset = MAX_OFFSET },
  onRecord: (record: BatchRecord, offset: number) => void,
): Promise<Omit<Log, 'records'>> {
  for (let offset = 0; offset < maxOffset; ) {
    const leader = await client.connection(partition.leader)
    const fetched = await leader.call(FETCH, { ...partition, offset, committedOnly })
    if (fetched.errorCode !== NONE) throw new Error(`Fetch failed with ${errorName(fetched.errorCode)}`)

    const start = offset
    const isAborted = abortFilter(committedOnly ? fetched.aborted : [])
    for (const batch of wholeBatches(fetched.batches)) {
      const baseOffset = Number(batch.bytes.readBigInt64BE(AT.baseOffset))
      offset = Math.max(offset, baseOffset + batch.bytes.readInt32BE(AT.lastOffsetDelta) + 1)
      if (isAborted(batch, baseOffset) || batch.control) continue
      for (const record of decode(batch)) onRecord(record, baseOffset + record.offsetDelta)
    }

    const end = committedOnly ? fetched.lastStableOffset : fetched.highWatermark
    if (offset >= end) return { hasOpenTransaction: fetched.lastStableOffset < fetched.highWatermark }
    if (offset === start) throw new Error(`Fetch gave nothing at offset ${offset}, though the log ends at ${end}`)
  }
  throw new Error('Fetch gave offsets far beyond what was written')
}

/** A response may end in part of a batch, which the next Fetch gets whole. */
function* wholeBatches(bytes: Buffer): Generator<Batch> {
  for (let rest = bytes; rest.length >= AT.records; ) {
    const size = AT.leaderEpoch + rest.readUInt32BE(AT.length)
    if (size > rest.length) return
    const batch = rest.subarray(0, size)
    if (!hasBatchHeader(batch) || batch[AT.magic] !== 2)
      throw new Error('Fetch gave something other than a RecordBatch v2')
    if (checksumOf(batch) !== batch.readUInt32BE(AT.crc)) throw new Error('Fetch gave a batch with a wrong CRC')
    yield readBatch(batch)
    rest = rest.subarray(size)
  }
}

function decode(batch: Batch): BatchRecord[] {
  try {
    return recordsOf(batch)
  } catch (error) {
    throw new Error(`Fetch gave a batch that cannot be read: ${messageOf(error)}`)
  }
}

/** Hiding aborted records is the consumer's job: from each first offset that the broker lists, to the next marker. */
function abortFilter(aborted: Fetched['aborted']): (batch: Batch, baseOffset: number) => boolean {
  const unended = new Set(aborted)
  return (batch, baseOffset) => {
    const begun = [...unended].filter(
      ({ producerId, firstOffset }) => producerId === batch.producerId && firstOffset <= baseOffset,
    )
    if (batch.control) for (const transaction of begun) unended.delete(transaction)
    return batch.transactional && begun.length > 0
  }
}

function text(bytes: Buffer | null): string | null {
  return bytes === null ? null : bytes.toString('latin1')
}
