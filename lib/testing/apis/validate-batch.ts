import { messageOf } from '../../api/errors.ts'
import type { Settings, TopicSettings } from '../options.ts'
import {
  AT,
  type Batch,
  type BatchRecord,
  checksumOf,
  copyWithTimestamp,
  hasBatchHeader,
  readBatch,
  readRecords,
} from '../wire/batch.ts'
import { canDecompress, decompress } from '../wire/decompress.ts'
import { CODE } from '../wire/error-codes.ts'

/** Why a partition's batch was not written. */
export interface Refusal {
  readonly errorCode: number
  readonly errorMessage?: string
  readonly recordErrors?: { index: number; message: string }[]
}

function invalid({ profile }: Settings, errorMessage: string): Refusal {
  return { errorCode: profile.release >= 2.4 ? CODE.INVALID_RECORD : CODE.CORRUPT_MESSAGE, errorMessage }
}

/** Whether these bytes are one whole batch of magic 2, with no second one behind it. */
export function isSingleBatch(bytes: Buffer): boolean {
  if (bytes.length < AT.records || bytes[AT.magic] !== 2) return false
  const rest = bytes.length - AT.leaderEpoch - bytes.readInt32BE(AT.length)
  return rest >= 0 && rest <= AT.magic
}

/** The checks that a broker makes before it looks at the partition. */
export function parseBatch(bytes: Buffer, version: number, settings: Settings): Batch | Refusal {
  if (!isSingleBatch(bytes)) return invalid(settings, 'A partition needs exactly one record batch, of magic 2.')
  const whole = bytes.subarray(0, AT.leaderEpoch + bytes.readInt32BE(AT.length))
  if (!hasBatchHeader(whole)) return { errorCode: CODE.UNKNOWN_SERVER_ERROR, errorMessage: 'Unknown compression type.' }
  const batch = readBatch(whole)
  if (batch.codec !== 'none' && settings.profile.refusesCompression) {
    return { errorCode: CODE.UNSUPPORTED_FOR_MESSAGE_FORMAT }
  }
  if (batch.codec === 'zstd' && version < 7) return { errorCode: CODE.UNSUPPORTED_COMPRESSION_TYPE }
  if (!canDecompress(batch.codec)) {
    const errorMessage = 'The embedded cluster needs Node 22.15 or later to read zstd.'
    return { errorCode: CODE.UNSUPPORTED_COMPRESSION_TYPE, errorMessage }
  }
  return batch
}

function judgeHeader(batch: Batch, config: TopicSettings, settings: Settings): Refusal | null {
  const { bytes, count } = batch
  const { breakRule, profile } = settings
  if (bytes.readBigInt64BE(AT.baseOffset) !== 0n) return invalid(settings, 'The base offset must be 0.')
  if (bytes.length > config.maxMessageBytes && breakRule !== 'size') {
    const errorMessage = `The batch has ${bytes.length} bytes, and the topic allows ${config.maxMessageBytes}.`
    return { errorCode: CODE.MESSAGE_TOO_LARGE, errorMessage }
  }
  if (bytes.readUInt32BE(AT.crc) !== checksumOf(bytes) && breakRule !== 'crc') {
    return { errorCode: CODE.CORRUPT_MESSAGE, errorMessage: 'The batch fails its CRC32C.' }
  }
  const comparesCount = profile.release > 1 && breakRule !== 'record-count'
  if (count < 1 || (comparesCount && count !== bytes.readInt32BE(AT.lastOffsetDelta) + 1)) {
    return invalid(settings, `A count of ${count} is below 1, or disagrees with the last offset delta.`)
  }
  if (batch.control) return invalid(settings, 'Clients may not write control batches.')
  if (batch.producerId >= 0n && batch.sequence < 0) return invalid(settings, 'A producer id needs a sequence.')
  return null
}

function decode(batch: Batch, settings: Settings): BatchRecord[] | Refusal {
  let payload: Buffer | undefined
  try {
    payload = decompress(batch.codec, batch.bytes.subarray(AT.records))
    return readRecords(batch, payload)
  } catch (thrown) {
    if (payload) return invalid(settings, `The records are malformed: ${messageOf(thrown)}.`)
    return { errorCode: CODE.UNKNOWN_SERVER_ERROR, errorMessage: `Cannot read ${batch.codec}: ${messageOf(thrown)}.` }
  }
}

function judgeRecords(records: BatchRecord[], config: TopicSettings, settings: Settings, now: number): Refusal | null {
  const needsKey = config.compacted && settings.breakRule !== 'compacted-key'
  const checksTime = config.timestampType === 'CreateTime' && settings.breakRule !== 'timestamp'
  const earliest = now - config.timestampBeforeMaxMs
  const latest = now + config.timestampAfterMaxMs
  const recordErrors: { index: number; message: string }[] = []
  let hasBadTime = false
  records.forEach(({ key, timestamp }, index) => {
    if (needsKey && key === null) {
      recordErrors.push({ index, message: 'Compacted topic cannot accept message without key.' })
    } else if (checksTime && timestamp !== -1 && (timestamp < earliest || timestamp > latest)) {
      hasBadTime = true
      recordErrors.push({ index, message: `Timestamp ${timestamp} is out of range [${earliest}, ${latest}].` })
    }
  })
  if (recordErrors.length === 0) return null
  const refusal = { ...invalid(settings, 'One or more records have been rejected.'), recordErrors }
  return hasBadTime ? { ...refusal, errorCode: CODE.INVALID_TIMESTAMP } : refusal
}

/** The checks that come before the producer's state is consulted. Gives a copy of the batch, ready for the log. */
export function validateBatch(batch: Batch, config: TopicSettings, settings: Settings, now: number): Batch | Refusal {
  const records = judgeHeader(batch, config, settings) ?? decode(batch, settings)
  if (!Array.isArray(records)) return records
  const refusal = judgeRecords(records, config, settings, now)
  if (refusal) return refusal
  const isMisnumbered = batch.codec !== 'none' && records.some(({ offsetDelta }, index) => offsetDelta !== index)
  if (isMisnumbered && settings.profile.release > 1) {
    return { errorCode: CODE.UNKNOWN_SERVER_ERROR, errorMessage: 'The offset deltas do not count up from 0.' }
  }
  if (batch.bytes.length > config.segmentBytes) return { errorCode: CODE.RECORD_LIST_TOO_LARGE }
  if (config.timestampType === 'LogAppendTime') return copyWithTimestamp(batch, now, true)
  const maxTimestamp = records.reduce((max, { timestamp }) => Math.max(max, timestamp), -1)
  return copyWithTimestamp(batch, maxTimestamp, false)
}
