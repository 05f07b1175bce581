// Prometheus's text format, version 0.0.4.

export type Labels = Readonly<Record<string, string>>
export type Sample = readonly [labels: Labels, value: number | boolean, suffix?: string]

/** A name that ends in `_total` is a counter's. A metric with no samples is left out. */
export function metric(name: string, help: string, samples: readonly Sample[], type = typeOf(name)): string {
  if (samples.length === 0) return ''
  const lines = samples.map(
    ([labels, value, suffix = '']) =>
      `millrace_${name}${suffix}${labelText(labels)} ${String(+value).replace(/^(-?)Infinity/, (_, sign) => `${sign || '+'}Inf`)}\n`,
  )
  return `# HELP millrace_${name} ${help}\n# TYPE millrace_${name} ${type}\n${lines.join('')}`
}

function typeOf(name: string): string {
  return name.endsWith('_total') ? 'counter' : 'gauge'
}

function labelText(labels: Labels): string {
  const escaped = (text: string): string => text.replace(/[\\"]/g, '\\$&').replace(/\n/g, '\\n')
  const pairs = Object.entries(labels).map(([name, text]) => `${name}="${escaped(text)}"`)
  return pairs.length === 0 ? '' : `{${pairs}}`
}
