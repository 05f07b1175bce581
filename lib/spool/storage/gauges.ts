// The gauges are worked out from the files and the cursor when they are asked for, so they cannot drift from them.
import type { SpoolGauges } from '../types.ts'
import type { RecoveryScan, RejectedFile } from './recovery-scan.ts'

type LogState = Pick<RecoveryScan, 'end' | 'cursor' | 'segments'>

export function totalOf<Name extends string>(items: readonly Record<Name, number>[], name: Name): number {
  return items.reduce((sum, item) => sum + item[name], 0)
}

export function gaugesOf({ end, cursor, segments }: LogState, rejected: RejectedFile[], damaged: number): SpoolGauges {
  const bytes = totalOf(segments, 'bytes') + totalOf(rejected, 'bytes')
  return { pending: cursor.pendingBefore(end), rejected: totalOf(rejected, 'count'), damaged, bytes }
}

export function sumGauges(topics: SpoolGauges[]): SpoolGauges {
  const total = (gauge: keyof SpoolGauges): number => totalOf(topics, gauge)
  return { pending: total('pending'), rejected: total('rejected'), damaged: total('damaged'), bytes: total('bytes') }
}
