// The gauges are worked out from the files and the cursor when they are asked for, so they cannot drift from them.
import type { SpoolGauges } from '../types.ts'
import type { RecoveryScan, RejectedFile } from './recovery-scan.ts'

type LogState = Pick<RecoveryScan, 'end' | 'cursor' | 'segments' | 'oldestAtMs'>

export function totalOf<Name extends string>(items: readonly Record<Name, number>[], name: Name): number {
  return items.reduce((sum, item) => sum + item[name], 0)
}

export function gaugesOf(log: LogState, rejected: RejectedFile[], damaged: number, nowMs: number): SpoolGauges {
  const { end, cursor, segments, oldestAtMs } = log
  const oldestAgeMs = Math.max(0, nowMs - (oldestAtMs ?? nowMs))
  const bytes = totalOf(segments, 'bytes') + totalOf(rejected, 'bytes')
  return { pending: cursor.pendingBefore(end), rejected: totalOf(rejected, 'count'), damaged, bytes, oldestAgeMs }
}

export function sumGauges(topics: SpoolGauges[]): SpoolGauges {
  const total = (gauge: keyof SpoolGauges): number => totalOf(topics, gauge)
  const oldestAgeMs = topics.reduce((oldest, topic) => Math.max(oldest, topic.oldestAgeMs), 0)
  return {
    pending: total('pending'),
    rejected: total('rejected'),
    damaged: total('damaged'),
    bytes: total('bytes'),
    oldestAgeMs,
  }
}
