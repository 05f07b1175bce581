import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { type CheckResult, type ConformanceReport, formatReport, toJUnitXml } from '../../lib/conformance/index.ts'
import { Findings, Unsupported } from '../../lib/conformance/verdict.ts'

function result(name: string, status: CheckResult['status'], actual: string): CheckResult {
  return { name, rule: 'A rule', status, expected: 'this', actual, durationMs: 250 }
}

function reportWith(failure: string): ConformanceReport {
  const results = [
    result('a.one', 'pass', 'this'),
    result('a.two', 'fail', failure),
    result('b.one', 'unsupported', 'none'),
  ]
  return { results, passed: 1, failed: 1, unsupported: 1, leftoverTopics: [] }
}

test('the text report shows expected and actual for all but a pass, and ends with the totals', () => {
  assert.equal(
    formatReport(reportWith('that'))
      .split('\n')
      .map((line) => line.replace(/ +/g, ' ')),
    [
      'pass a.one: A rule',
      'FAIL a.two: A rule',
      ' expected: this',
      ' actual: that',
      'unsupported b.one: A rule',
      ' expected: this',
      ' actual: none',
      '',
      '1 passed, 1 failed, 1 unsupported',
      '',
    ],
  )
})

test('JUnit XML has a failure for a failed check and a skip for an unsupported one', () => {
  const xml = toJUnitXml(reportWith('that'))
  assert.match(xml, 'tests="3" failures="1" errors="0" skipped="1" time="0.750"')
  assert.match(
    xml,
    /<testcase classname="a" name="a.two" time="0.250">\s*<failure message="expected: this; actual: that">/,
  )
  assert.match(xml, /name="b.one" time="0.250">\s*<skipped /)
})

test("nothing that a broker says can change the XML's markup or make it invalid", () => {
  const markup = (xml: string) => xml.replace(/&#\d+;/g, '').replace(/[^<>&"\p{Cc}\p{Cs}\uffff]/gu, '')
  const hostile = fc.string({ unit: fc.constantFrom(...'<>&"]a;#\n\0\x1b\uffff', '\ud800') })
  const plain = markup(toJUnitXml(reportWith('')))
  fc.assert(
    fc.property(hostile, (text) => markup(toJUnitXml(reportWith(text))) === plain),
    { seed: 1 },
  )
})

test('a difference deep in a long log is shown where it is', () => {
  const log = (last: string) => [{ value: 'x'.repeat(500) }, { value: 'x'.repeat(500) + last }]
  const findings = new Findings()
  findings.compare('log', log('b'), log('a'))
  assert.equal(findings.verdict(), {
    status: 'fail',
    expected: "log[1].value from byte 500 'a'",
    actual: "log[1].value from byte 500 'b'",
  })
})

test('a failure is not hidden by something unsupported after it', () => {
  const findings = new Findings()
  findings.compare('offset', 1, 0)
  findings.stoppedBy(new Unsupported('more', 'less'))
  assert.equal(findings.verdict(), { status: 'fail', expected: 'offset 0', actual: 'offset 1' })
})

test.run()
