import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { corpusOf, generateInput, readInput } from '../../bench/corpus.ts'
import { decodeCorpus, encodeCorpus } from '../../bench/corpus-format.ts'
import { parseOptions } from '../../bench/options.ts'

function read(content: string | Buffer) {
  const dir = mkdtempSync(join(tmpdir(), 'millrace-bench-'))
  try {
    writeFileSync(join(dir, 'input.jsonl'), content)
    return readInput(join(dir, 'input.jsonl'))
  } finally {
    rmSync(dir, { recursive: true })
  }
}

function planOf(...args: string[]): string[] {
  return parseOptions(args).plan.map(({ broker, workload, clients }) => `${broker} ${workload.name} ${clients}`)
}

test('an input may have a byte order mark, CRLF, blank lines and records with no id', () => {
  assert.equal(read('\ufeff{"id":"é"}\r\n\r\n  \nnull\r\n{"id":7}'), [
    { key: 'é', value: '{"id":"é"}' },
    { key: '4', value: 'null' },
    { key: '7', value: '{"id":7}' },
  ])
})

test('of a large input only the whole lines at its start are taken', () => {
  const line = JSON.stringify({ text: 'x'.repeat(988) })
  assert.is(read(`${line}\n`.repeat(3000)).length, Math.floor(2 ** 21 / 1000))
})

test('a bad input is refused with the reason', () => {
  assert.throws(() => read('{}\na,b\n'), /Line 2 of .*input.jsonl is not JSON/)
  assert.throws(() => read(Buffer.from('\ufeff{}', 'utf16le')), /takes UTF-8 text/)
  assert.throws(() => read(JSON.stringify(Array(2e6).fill(0))), /Line 1 .* is over 200000 bytes/)
  assert.throws(() => read('\n'), /has no records/)
  assert.throws(() => readInput(tmpdir()), /Cannot read .*EISDIR/)
})

test('sized values are successive slices of the input, which repeats if it is short', () => {
  const corpus = corpusOf([{ key: 'k', value: 'abc' }], 3)
  assert.equal(
    corpus.slice(0, 3).map(({ key, value }) => `${key} ${value}`),
    ['null abc', 'null \nab', 'null c\na'],
  )
})

test('a driver reads the records that the harness wrote', () => {
  const entries = [...generateInput().slice(0, 3), { key: null, value: 'é' }, { key: '', value: '' }]
  assert.equal(decodeCorpus(encodeCorpus(entries), true), entries)
})

test('filters narrow the plan', () => {
  assert.equal(planOf('--workloads', '100b,json', '--clients', 'java'), [
    'sink 100b java',
    'sink json java',
    'kafka 100b java',
  ])
  assert.equal(planOf('--quick', '--workloads', '100b'), ['sink 100b millrace,kafkajs'])
  assert.equal(planOf('--brokers', 'localhost', '--workloads', 'json', '--clients', 'java'), ['kafka json java'])
})

test('a bad option is refused with the choices', () => {
  assert.throws(() => planOf('--clients', 'sarama'), /no 'sarama'. Choose from: millrace/)
  assert.throws(() => planOf('--seconds', 'many'), /--seconds takes a number from 0.01 to 60/)
  assert.throws(() => planOf('--broker', 'sink', '--workloads', 'transactions'), /None of these clients/)
  assert.throws(() => planOf('--brokers', 'localhost', '--scenario', 'soak'), /--brokers would go unused/)
})

test.run()
