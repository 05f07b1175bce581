import type { Verdict } from './verdict.ts'

/** What one check found. */
export interface CheckResult extends Verdict {
  /** Such as `sequences.duplicate`. */
  name: string
  /** The rule that was checked, as a sentence. */
  rule: string
  /** Not counting the removal of its topics. */
  durationMs: number
}

/** What a run of the suite found. */
export interface ConformanceReport {
  /** In the order of running. */
  results: CheckResult[]
  /** How many checks passed. */
  passed: number
  /** How many checks failed. */
  failed: number
  /** How many checks needed something that is not offered. */
  unsupported: number
  /** Topics that may still exist, because the broker would not delete them. */
  leftoverTopics: string[]
}

const LABELS = { pass: 'pass', fail: 'FAIL', unsupported: 'unsupported' }

/** One result as text. Expected and actual are shown unless it passed, or always with `verbose`. */
export function formatResult(result: CheckResult, { verbose = false }: { verbose?: boolean } = {}): string {
  const heading = `${LABELS[result.status].padEnd(11)} ${result.name}: ${result.rule}`
  if (result.status === 'pass' && !verbose) return heading
  return [heading, `expected: ${result.expected}`, `actual:   ${result.actual}`].join(`\n${' '.repeat(14)}`)
}

/** The closing lines of a text report. The last is `N passed, N failed, N unsupported`. */
export function formatSummary({ passed, failed, unsupported, leftoverTopics }: ConformanceReport): string {
  const totals = `${passed} passed, ${failed} failed, ${unsupported} unsupported`
  if (leftoverTopics.length === 0) return totals
  return `Topics that could not be deleted: ${leftoverTopics.length}, such as ${leftoverTopics[0]}\n${totals}`
}

/** The whole report as text. */
export function formatReport(report: ConformanceReport, options?: { verbose?: boolean }): string {
  return `${report.results.map((result) => formatResult(result, options)).join('\n')}\n\n${formatSummary(report)}\n`
}

/** The report as JUnit XML. An unsupported check is a skipped test case. */
export function toJUnitXml({ results, failed, unsupported }: ConformanceReport): string {
  const time = seconds(results.reduce((sum, { durationMs }) => sum + durationMs, 0))
  const totals = `tests="${results.length}" failures="${failed}" errors="0" skipped="${unsupported}" time="${time}"`
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites ${totals}>`,
    `  <testsuite name="Kafka producer protocol conformance" ${totals}>`,
    ...results.flatMap(testCase),
    '  </testsuite>',
    '</testsuites>\n',
  ].join('\n')
}

function testCase({ name, rule, status, expected, actual, durationMs }: CheckResult): string[] {
  const details = escapeXml(`${rule}\nexpected: ${expected}\nactual: ${actual}`)
  const message = escapeXml(`expected: ${expected}; actual: ${actual}`)
  const body = {
    pass: `<system-out>${details}</system-out>`,
    fail: `<failure message="${message}">${details}</failure>`,
    unsupported: `<skipped message="${message}"/>`,
  }
  const attributes = `classname="${escapeXml(name.split('.')[0])}" name="${escapeXml(name)}" time="${seconds(durationMs)}"`
  return [`    <testcase ${attributes}>`, `      ${body[status]}`, '    </testcase>']
}

function seconds(durationMs: number): string {
  return (durationMs / 1000).toFixed(3)
}

/** XML 1.0 cannot hold most control characters at all, even escaped. */
function escapeXml(text: string): string {
  return text
    .replace(/(?!\n)[\p{Cc}\p{Cs}\ufffe\uffff]/gu, '\ufffd')
    .replace(/[<>&"\n]/g, (character) => `&#${character.charCodeAt(0)};`)
}
