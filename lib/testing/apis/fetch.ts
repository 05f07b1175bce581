import { endOf, type Partition } from '../state/partition.ts'
import { AT, recordsOf } from '../wire/batch.ts'
import { CODE } from '../wire/error-codes.ts'
import type { RequestBody, ResponseBody } from '../wire/messages.ts'
import { type Call, type Handler, injectedError, judgeRead, ledPartition, mapPartitions } from './call.ts'

const READ_COMMITTED = 1
const NO_EPOCH = -1
const LATEST = -1n
const EARLIEST = -2n
const MAX_TIMESTAMP = -3n

function readablePartition(
  call: Call,
  topic: string,
  asked: { partition: number; leaderEpoch: number },
): Partition | number {
  const partition = injectedError(call, topic, asked.partition) || ledPartition(call, topic, asked.partition)
  if (typeof partition === 'number' || asked.leaderEpoch === NO_EPOCH) return partition
  if (asked.leaderEpoch < partition.leaderEpoch) return CODE.FENCED_LEADER_EPOCH
  return asked.leaderEpoch > partition.leaderEpoch ? CODE.UNKNOWN_LEADER_EPOCH : partition
}

function visibleEnd(call: Call, partition: Partition, isolationLevel: number): bigint {
  const isIsolated = isolationLevel === READ_COMMITTED && call.world.settings.breakRule !== 'isolation'
  return isIsolated ? partition.lastStableOffset : partition.endOffset
}

/** Answers when it has `minBytes` or an error, or after `maxWaitMs`. It opens no fetch session. */
export const Fetch: Handler<'Fetch'> = (request, call, reply) => {
  const { waitingFetches, environment } = call.world
  const first = read(request, call)
  if (first.isReady || request.maxWaitMs <= 0) return reply(first.response)
  const finish = (response: ResponseBody<'Fetch'>): void => {
    waitingFetches.delete(wake)
    cancelTimer()
    reply(response)
  }
  const wake = (): void => {
    const { isReady, response } = read(request, call)
    if (isReady) finish(response)
  }
  const cancelTimer = environment.startTimer(request.maxWaitMs, () => finish(read(request, call).response))
  waitingFetches.add(wake)
}

function read(request: RequestBody<'Fetch'>, call: Call): { isReady: boolean; response: ResponseBody<'Fetch'> } {
  let totalBytes = 0
  let hasError = false
  const topics = mapPartitions(request.topics, (topic, asked) => {
    const log = judgeRead(call, topic) || readablePartition(call, topic, asked)
    if (typeof log === 'number' || asked.offset < log.startOffset || asked.offset > log.endOffset) {
      hasError = true
      return { partition: asked.partition, errorCode: typeof log === 'number' ? log : CODE.OFFSET_OUT_OF_RANGE }
    }
    const end = visibleEnd(call, log, request.isolationLevel)
    const limitBytes = Math.min(request.maxBytes - totalBytes, asked.maxBytes)
    const { records, reached } = slice(log, asked.offset, end, limitBytes, totalBytes === 0)
    totalBytes += records.length
    const aborted = call.world.settings.breakRule === 'isolation' ? [] : log.aborted
    return {
      partition: asked.partition,
      highWatermark: log.endOffset,
      lastStableOffset: log.lastStableOffset,
      logStartOffset: log.startOffset,
      aborted:
        request.isolationLevel === READ_COMMITTED
          ? aborted.filter(({ firstOffset, markerOffset }) => markerOffset >= asked.offset && firstOffset < reached)
          : null,
      records,
    }
  })
  return { isReady: hasError || totalBytes >= request.minBytes, response: { topics } }
}

/**
 * The log's bytes from the batch that holds `offset`. As in Kafka they are cut at the limit, even within a batch. A
 * response's first batch goes whole whatever its size, or a consumer could never get past it.
 */
function slice(
  log: Partition,
  offset: bigint,
  end: bigint,
  limitBytes: number,
  isFirst: boolean,
): { records: Buffer; reached: bigint } {
  const pieces: Buffer[] = []
  let roomBytes = limitBytes
  let reached = offset
  for (let position = log.positionOf(offset); position < log.entries.length; position++) {
    const entry = log.entries[position]
    if (pieces.length === 0 && entry.bytes.length > roomBytes) roomBytes = isFirst ? entry.bytes.length : 0
    if (entry.baseOffset >= end || roomBytes <= 0) break
    pieces.push(entry.bytes.subarray(0, roomBytes))
    roomBytes -= entry.bytes.length
    reached = endOf(entry)
  }
  return { records: Buffer.concat(pieces), reached }
}

export const ListOffsets: Handler<'ListOffsets'> = (request, call, reply) => {
  const topics = mapPartitions(request.topics, (topic, asked) => {
    const log = readablePartition(call, topic, asked)
    if (typeof log === 'number') return { partition: asked.partition, errorCode: log }
    const found = findOffset(log, asked.timestamp, visibleEnd(call, log, request.isolationLevel))
    return { partition: asked.partition, ...found, leaderEpoch: leaderEpochAt(log, found.offset) }
  })
  reply({ topics })
}

/** The leader epoch under which `offset` was written, or will be. */
function leaderEpochAt(log: Partition, offset: bigint | undefined): number {
  if (offset === undefined) return NO_EPOCH
  return log.entries.at(log.positionOf(offset))?.bytes.readInt32BE(AT.leaderEpoch) ?? log.leaderEpoch
}

function findOffset(log: Partition, timestamp: bigint, end: bigint): { offset?: bigint; timestamp?: bigint } {
  if (timestamp === LATEST) return { offset: end }
  if (timestamp === EARLIEST) return { offset: log.startOffset }
  const entries = log.entries.filter((entry) => entry.baseOffset < end)
  const wanted =
    timestamp === MAX_TIMESTAMP
      ? entries.reduce((max, entry) => Math.max(max, entry.maxTimestamp), 0)
      : Number(timestamp)
  for (const entry of entries) {
    if (entry.maxTimestamp < wanted) continue
    for (const [index, record] of recordsOf(entry).entries()) {
      const offset = entry.baseOffset + BigInt(index)
      if (record.timestamp >= wanted && offset >= log.startOffset)
        return { offset, timestamp: BigInt(record.timestamp) }
    }
  }
  return {}
}
