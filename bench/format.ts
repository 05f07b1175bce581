/** Three significant digits, with thousands separated: 1,380,000 or 0.215. */
export function formatNumber(value: number | null): string {
  return value === null ? '' : value.toLocaleString('en-US', { maximumSignificantDigits: 3 })
}

/** A Markdown table that also lines up in a terminal. Columns of numbers are set to the right. */
export function formatTable(header: string[], rows: (string | number | null)[][]): string {
  const texts = rows.map((row) => row.map((cell) => (typeof cell === 'string' ? cell : formatNumber(cell))))
  const widths = header.map((title, column) => Math.max(3, title.length, ...texts.map((row) => row[column].length)))
  const isNumeric = header.map((_, column) => rows.some((row) => typeof row[column] === 'number'))
  const rule = widths.map((width, column) => (isNumeric[column] ? ':' : '-').padStart(width, '-'))
  const pad = (text: string, column: number): string =>
    isNumeric[column] ? text.padStart(widths[column]) : text.padEnd(widths[column])
  return [header, rule, ...texts].map((row) => `| ${row.map(pad).join(' | ')} |`).join('\n')
}
