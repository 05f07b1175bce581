import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { COMMANDS } from '../../lib/cli/run.ts'
import { closedAddress, fileWith, millrace, newFolder, ROOT } from './support.ts'

const b = ['-b', await closedAddress()]
const produce = ['produce', ...b, '-t', 't']
const MISTAKES: [args: string[], message: RegExp][] = [
  [['prodcue'], /Did you mean produce\?/],
  [[...b, 'produce'], /The command comes first/],
  [['produce', '-t', 't'], /Say where Kafka is/],
  [['produce', ...b], /Name the topic/],
  [['produce', ...b, '-t', 'a b'], /topic/],
  [['produce', '-b', '-t', 't'], /-b needs a value/],
  [['produce', '-b', 'host:99999', '-t', 't'], /port/],
  [[...produce, '--key-feild', 'a'], /Did you mean --key-field\?/],
  [[...produce, '-t', 'u'], /-t is given twice/],
  [[...produce, '-c', '1.5'], /--count must be a whole number from 1/],
  [[...produce, '--format', 'xml'], /one of lines, jsonl, csv, tsv/],
  [[...produce, '--format', 'lines', '--key-field', 'a'], /--key-field needs --format/],
  [[...produce, '--format', 'csv', '-K', ':'], /--key-delimiter does not apply to the format csv/],
  [[...produce, '-K', ':', '--key-field', 'a'], /cannot be used together/],
  [[...produce, '--encoding', 'klingon'], /no encoding "klingon"/],
  [[...produce, '--columns', 'a,a'], /Two columns are named/],
  [[...produce, '--skip-header'], /--skip-header needs --columns/],
  [[...produce, '--whole', '-K', ':'], /--whole and --key-delimiter cannot be used together/],
  [[...produce, '--keep-partitions'], /needs --format records/],
  [[...produce, '--on-bad-line', 'ignore'], /one of stop, skip/],
  [[...produce, '-H', '=v'], /-H takes NAME=VALUE/],
  [[...produce, '-z', 'brotli'], /compression.type.*-z|-z.*compression.type/],
  [[...produce, '-X', 'akcs=1'], /akcs is not used/],
  [[...produce, '-X', 'transactional.id=a'], /Only a spool uses transactions/],
  [[...produce, '-F', fileWith('a.properties', '\nacks=some\n')], /a.properties, line 2/],
  [[...produce, '-F', newFolder()], /Cannot read the properties/],
  [[...produce, '-', '-'], /only once/],
  [[...produce, '--wait-ms', '1'], /--wait-ms needs --spool/],
  [['spool'], /Give one spool's folder/],
  [['spool', newFolder(), '--resend', '--discard'], /cannot be used together/],
  [['doctor', ...b, 'stray'], /doctor takes flags only/],
  [['conformance', ...b, '--only', 'sequense'], /Did you mean 'sequences'/],
  [['conformance', ...b, '--junit', join(newFolder(), 'no', 'a.xml')], /Cannot write/],
  [['perf', ...b, '-t', 't', '--throughput', '0'], /--throughput must be/],
  [['broker', '--port', '70000'], /--port must be/],
  [['broker', '--port', '0', '-t', 'a:0'], /from 1 to 100,000 partitions/],
]

for (const [args, message] of MISTAKES) {
  test(`a mistake in the command line ends with 2 and ${message}`, async () => {
    const { exitCode, stdout, stderr } = await millrace(args)
    assert.match(stderr, message)
    assert.equal([exitCode, stdout], [2, ''])
  })
}

test('with --json, a mistake is JSON too', async () => {
  const { stdout } = await millrace(['produce', '--json', '--bogus'])
  assert.equal(JSON.parse(stdout), { error: 'There is no flag --bogus.', exitCode: 2 })
})

test('a long message is broken between words on a terminal, and stays whole in a pipe', async () => {
  const args = [...produce, '--format', 'csv', '-K', ':']
  const [wrapped, whole] = [await millrace(args, { isTerminal: true }), await millrace(args)]
  assert.not.match(wrapped.stderr, /.{81}/)
  assert.match(whole.stderr, /.{81}/)
  assert.is(wrapped.stderr.replaceAll('\n  ', ' '), whole.stderr)
})

test('the version is that of the package', async () => {
  const { version } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'))
  assert.is((await millrace(['--version'])).stdout, `${version}\n`)
})

for (const [name, { flags }] of COMMANDS) {
  test(`the help of ${name} fits a terminal, and it and the manual name every flag`, async () => {
    const { stdout, exitCode } = await millrace([name, '--help'], { isTerminal: true })
    const manual = readFileSync(join(ROOT, 'docs/cli.md'), 'utf8')
    const isUnlisted = (flag: string) => ![stdout, manual].every((text) => new RegExp(`--${flag}(?![\\w-])`).test(text))
    assert.equal(Object.keys(flags).filter(isUnlisted), [])
    assert.equal(
      stdout.split('\n').filter(({ length }) => length > 80),
      [],
    )
    assert.is(exitCode, 0)
    assert.match((await millrace(['--help'])).stdout, new RegExp(`^  ${name} `, 'm'))
  })
}

test.run()
