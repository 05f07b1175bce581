/** As `1,234`. `toLocaleString` would load ICU's data, which takes longer than a small job. */
export function formatCount(count: number): string {
  return String(Math.round(count)).replace(/\B(?=(\d{3})+$)/g, ',')
}

/** As `1 record` or `1,234 records`. */
export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`
}

/** In powers of 1,000. */
export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3))
  return power === 0 ? `${Math.round(bytes)} B` : `${(bytes / 1000 ** power).toFixed(1)} ${' kMGT'[power]}B`
}

export function formatMs(ms: number): string {
  if (ms >= 1000) return `${(ms / 1000).toFixed(1)} s`
  return `${ms.toFixed(ms < 1 ? 2 : ms < 10 ? 1 : 0)} ms`
}

/** As `12,345 records/s, 1.2 MB/s`. */
export function formatRate(records: number, bytes: number, elapsedMs: number): string {
  const seconds = Math.max(elapsedMs, 0.001) / 1000
  return `${formatCount(records / seconds)} records/s, ${formatBytes(bytes / seconds)}/s`
}

/** Someone's text in a message: in quotes, and cut short. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 60 ? `${text.slice(0, 60)}…` : text)
}
