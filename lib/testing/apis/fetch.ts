import { endOf, type Partition } from '../state/partition.ts'
import { recordsOf } from '../wire/batch.ts'
import { CODE } from '../wire/error-codes.ts'
import type { RequestBody, ResponseBody } from '../wire/messages.ts'
import { type Call, type Handler, injectedError, judgeRead, ledPartition, mapPartitions } from './call.ts'

const READ_COMMITTED = 1
const LATEST = -1n
const EARLIEST = -2n
const MAX_TIMESTAMP = -3n

function readablePartition(
  call: Call,
  topic: string,
  asked: { partition: number; leaderEpoch: number },
): Partition | number {
  const partition = injectedError(call, topic, asked.partition) || ledPartition(call, topic, asked.partition)
  if (typeof partition === 'number' || asked.leaderEpoch <= partition.leaderEpoch) return partition
  return CODE.UNKNOWN_LEADER_EPOCH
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
    const limitBytes = Math.min(request.maxBytes, totalBytes + asked.maxBytes)
    const batches: Buffer[] = []
    let reached = asked.offset
    for (let position = log.positionOf(asked.offset); position < log.entries.length; position++) {
      const entry = log.entries[position]
      // The first batch goes whatever its size, or a consumer could never get past it.
      if (entry.baseOffset >= end || (totalBytes > 0 && totalBytes + entry.bytes.length > limitBytes)) break
      totalBytes += entry.bytes.length
      batches.push(entry.bytes)
      reached = endOf(entry)
    }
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
      records: Buffer.concat(batches),
    }
  })
  return { isReady: hasError || totalBytes >= request.minBytes, response: { topics } }
}

export const ListOffsets: Handler<'ListOffsets'> = (request, call, reply) => {
  const topics = mapPartitions(request.topics, (topic, asked) => {
    const log = readablePartition(call, topic, asked)
    if (typeof log === 'number') return { partition: asked.partition, errorCode: log }
    const found = findOffset(log, asked.timestamp, visibleEnd(call, log, request.isolationLevel))
    return { partition: asked.partition, ...found }
  })
  reply({ topics })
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
