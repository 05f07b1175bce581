// Looks into a spool without opening it. This needs no producer and no lock, and changes nothing.

import { OptionReader } from '../config/option-reader.ts'
import { ProducerError } from '../index.ts'
import { diskFault } from './faults.ts'
import { NODE_HOST } from './host.ts'
import { readDir, readTopicFilter, toChoice } from './options.ts'
import { listDeadLetters } from './storage/dead-letters.ts'
import { Files } from './storage/files.ts'
import { gaugesOf, sumGauges } from './storage/gauges.ts'
import { checkFormat } from './storage/layout.ts'
import { type RecoveryScan, scanSpool } from './storage/recovery-scan.ts'
import { listWaitingIn } from './storage/waiting.ts'
import type { RejectedFilter, RejectedRecord, SpoolContents, WaitingFilter, WaitingRecord } from './types.ts'

const files = new Files(NODE_HOST.disk)

/** What a spool's folder holds. If a process has it open, the figures may be a moment out of date. */
export async function inspectSpool(dir: string): Promise<SpoolContents> {
  const { format, scans } = await scanExisting(dir)
  const topics: SpoolContents['topics'] = Object.fromEntries(
    scans.map((found) => [
      found.topic,
      {
        ...gaugesOf(found, found.rejectedFiles, found.damagedNames.length, Date.now()),
        folder: found.folder,
        position: found.lastPosition,
      },
    ]),
  )
  return { format, ...sumGauges(Object.values(topics)), topics }
}

/** The set-aside records in a spool's folder, as `spool.rejected` gives them, even while a process has it open. */
export async function* listRejected(dir: string, filter: RejectedFilter = {}): AsyncIterable<RejectedRecord> {
  const choice = toChoice(filter)
  const topics = (await scanExisting(dir)).scans.map(({ topic, rejectedFiles }) => [topic, rejectedFiles] as const)
  yield* listDeadLetters(files, topics, choice)
}

/** The waiting records in a spool's folder, as `spool.waiting` gives them, even while a process has it open. */
export async function* listWaiting(dir: string, filter: WaitingFilter = {}): AsyncIterable<WaitingRecord> {
  const topic = readTopicFilter(filter)
  const { scans } = await scanExisting(dir)
  yield* listWaitingIn(
    files,
    scans.filter((found) => topic === null || found.topic === topic),
  )
}

async function scanExisting(given: string): Promise<{ format: number; scans: RecoveryScan[] }> {
  const dir = readDir(new OptionReader({ dir: given }, '', ['dir']))
  try {
    const format = await checkFormat(files.disk, dir)
    if (format !== null) return { format, scans: await scanSpool(files, dir) }
  } catch (cause) {
    throw diskFault(`read ${dir}`, cause)
  }
  throw new ProducerError('SPOOL_FAILED', `There is no spool in ${dir}. Give the folder that was its dir option.`)
}
