import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { drawChart } from './chart.ts'
import { formatNumber, formatTable } from './format.ts'
import { describeGoal } from './goal.ts'
import { type Contest, figureOf, METRIC_LABELS, type Metric, type Results, titleOf } from './results.ts'
import { formatSettings } from './settings.ts'
import { judge, type Target } from './targets.ts'

export function contestTable(contest: Contest): string {
  const outcomes = Object.entries(contest.outcomes)
  const metrics = (Object.keys(METRIC_LABELS) as Metric[]).filter((metric) =>
    outcomes.some(([client]) => figureOf(contest, client, metric) !== null),
  )
  const rows = outcomes.flatMap(([client, outcome]) => {
    if ('failure' in outcome) return []
    const rates = outcome.samples.map((sample) => sample.recordsPerSecond)
    const range = `${formatNumber(Math.min(...rates))} to ${formatNumber(Math.max(...rates))}`
    return [[client, ...metrics.map((metric) => outcome.summary[metric]), range]]
  })
  const header = ['Client', ...metrics.map((metric) => METRIC_LABELS[metric]), 'records/s by round']
  const failures = outcomes.flatMap(([client, it]) => ('failure' in it ? [`${client} FAILED: ${it.failure}`] : []))
  const settings = Object.entries(contest.settings ?? {}).map(([client, it]) => `- ${client}: ${formatSettings(it)}`)
  const table = rows.length > 0 ? formatTable(header, rows) : ''
  return [`### ${titleOf(contest)}`, table, settings.join('\n'), ...failures].filter(Boolean).join('\n\n')
}

export function setupList({ setup }: Results): string {
  return Object.entries(setup)
    .map(([label, text]) => `- ${label}: ${text}`)
    .join('\n')
}

/** What was missing, and the verdict on each target. */
export function conclusion({ missing, contests }: Results, targets: Target[]): string {
  const rows = judge(contests, targets).map((it) => [
    titleOf(it),
    it.against ? `${METRIC_LABELS[it.metric]}, as a ratio to ${it.against}` : METRIC_LABELS[it.metric],
    it.value,
    describeGoal(it.goal),
    it.verdict,
  ])
  return [
    ...Object.entries(missing).map(([name, reason]) => `${name} is MISSING: ${reason}`),
    ...(rows.length > 0 ? ['### Targets', formatTable(['Work', 'Figure', 'Millrace', 'Target', 'Verdict'], rows)] : []),
  ].join('\n\n')
}

/** Writes the results so far, so that an interrupted run leaves what it had. */
export function save(results: Results, targets: Target[], dir: string): void {
  const sections = [setupList(results), ...results.contests.map(contestTable), conclusion(results, targets)]
  mkdirSync(dir, { recursive: true })
  writeFileSync(join(dir, 'results.md'), `${sections.join('\n\n')}\n`)
  const judged = { ...results, targets: judge(results.contests, targets) }
  writeFileSync(join(dir, 'results.json'), JSON.stringify(judged, null, 2))
  writeFileSync(join(dir, 'chart.svg'), drawChart(results.contests))
}
