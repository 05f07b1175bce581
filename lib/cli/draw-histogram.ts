import type { Histogram } from '../histogram.ts'
import { formatCount, formatMs } from './units.ts'

const MAX_BAR_COLUMNS = 50
/** The width of a row without its bar. */
const LABEL_COLUMNS = 40

/** A row for each band. A band that has any record has a bar. */
export function drawHistogram(histogram: Histogram, columns: number): string[] {
  const bands = histogram.bands()
  const most = Math.max(...bands.map(({ count }) => count))
  const width = Math.max(1, Math.min(MAX_BAR_COLUMNS, columns - LABEL_COLUMNS))
  return bands.map(({ upToMs, count }) => {
    const share = `${((100 * count) / histogram.count).toFixed(1)}%`
    const bar = '█'.repeat(Math.round((width * count) / most)) || (count > 0 ? '▏' : '')
    return `  up to ${formatMs(upToMs).padStart(7)} ${formatCount(count).padStart(13)} ${share.padStart(6)}  ${bar}`.trimEnd()
  })
}
