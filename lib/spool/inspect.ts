// Looks into a spool without opening it: no producer and no lock, and nothing is changed.
import { ProducerError } from '../index.ts'
import { OptionReader } from './borrowed.ts'
import { diskFault } from './faults.ts'
import { readDir, toChoice } from './options.ts'
import { listDeadLetters } from './storage/dead-letters.ts'
import { checkFormat, FORMAT } from './storage/layout.ts'
import { type RecoveryScan, scanSpool } from './storage/recovery-scan.ts'
import type { RejectedFilter, RejectedRecord, SpoolContents, SpoolGauges } from './types.ts'

/** What a spool's folder holds. If a process has it open, the figures are of about now. */
export async function inspectSpool(dir: string): Promise<SpoolContents> {
  const topics = (await scanExisting(dir)).map(
    (each) => [each.topic, { ...gaugesOf(each), folder: each.folder }] as const,
  )
  const total = (gauge: keyof SpoolGauges): number => topics.reduce((sum, [, each]) => sum + each[gauge], 0)
  return {
    format: FORMAT,
    pending: total('pending'),
    rejected: total('rejected'),
    damaged: total('damaged'),
    bytes: total('bytes'),
    topics: Object.fromEntries(topics),
  }
}

/** The set-aside records in a spool's folder, as `spool.rejected` gives them, even while a process has it open. */
export async function* listRejected(dir: string, filter: RejectedFilter = {}): AsyncIterable<RejectedRecord> {
  const choice = toChoice(filter)
  const topics = (await scanExisting(dir)).map(({ topic, rejectedFiles }) => ({ topic, files: rejectedFiles }))
  yield* listDeadLetters(topics, choice)
}

async function scanExisting(given: string): Promise<RecoveryScan[]> {
  const dir = readDir(new OptionReader({ dir: given }, '', ['dir']))
  try {
    if (await checkFormat(dir)) return await scanSpool(dir)
  } catch (cause) {
    throw diskFault(`read ${dir}`, cause)
  }
  throw new ProducerError('SPOOL_FAILED', `There is no spool in ${dir}. Give the folder that was its dir option.`)
}

function gaugesOf({ logEnd, cursor, segments, rejectedFiles, damagedNames }: RecoveryScan): SpoolGauges {
  return {
    pending: logEnd.sequence - cursor.place.sequence - cursor.settledAhead,
    rejected: rejectedFiles.reduce((sum, { count }) => sum + count, 0),
    damaged: damagedNames.length,
    bytes: [...segments, ...rejectedFiles].reduce((sum, { bytes }) => sum + bytes, 0),
  }
}
