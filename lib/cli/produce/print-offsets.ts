import type { BatchReport } from '../../index.ts'
import type { Output } from '../io.ts'
import { type Terminal, toJsonLine, visible } from '../terminal.ts'
import { describePlace, type Place } from './feed.ts'

/** A line for each stored record of a report. Partitions are acknowledged in no order, so each names its place. */
export function printOffsets(
  { partition, baseOffset, contexts }: BatchReport,
  placeOf: (position: number) => Place,
  style: Terminal['style'],
  output: Output,
): void {
  const lines = (contexts as readonly number[]).map((position, index) => {
    const place = placeOf(position)
    const offset = baseOffset === null ? null : Number(baseOffset) + index
    if (style === 'json') return toJsonLine({ ...place, partition, offset })
    return `${visible(describePlace(place))}: partition ${partition}, offset ${offset ?? 'unknown'}`
  })
  output.write(`${lines.join('\n')}\n`)
}
