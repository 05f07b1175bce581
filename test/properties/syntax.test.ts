import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { parseJaas } from '../../lib/config/properties/jaas.ts'
import { parseProperties } from '../../lib/config/properties/syntax.ts'

const read = (text: string | Uint8Array) => parseProperties(text).map(({ name, value }) => `${name}|${value}`)
const jaas = (value: string) => Object.fromEntries(parseJaas({ name: 'sasl.jaas.config', value, line: 1 }).options)

test('a name ends at the first equals sign, colon or space', () => {
  assert.equal(read('a=1\n b : 2 \nc 3\nd\ne==:\nf\\=\\ g=4'), ['a|1', 'b|2', 'c|3', 'd|', 'e|=:', 'f= g|4'])
})

test('comments and section headings are skipped, and only where they start a line', () => {
  assert.equal(read('# a=1 \\\nb=#2\n  ! c\n; d\n// e\n[default]\n\n'), ['b|#2'])
})

test('a line goes on after an odd number of backslashes, even with spaces after them', () => {
  assert.equal(read('a=1,\\\n   2, \\ \n #3\nb=\\\\\nc=4\\'), ['a|1,2, #3', 'b|\\', 'c|4'])
})

test("Java's escapes are undone", () => {
  assert.equal(read('a=\\u00e9\\t\\n\\:\\q\\\\u'), ['a|é\t\n:q\\u'])
  assert.throws(() => read('\na=\\u12'), /Line 2.*four hex digits/)
})

test("a Windows path or a librdkafka password keeps its backslashes, unless they are Java's escapes", () => {
  const lines = ['ssl.ca.location=C:\\users\\new', 'ssl.ca.location=C\\:\\\\users\\\\new', 'sasl.password=a\\tb']
  assert.equal(read(lines.join('\n')), [...Array(2).fill('ssl.ca.location|C:\\users\\new'), 'sasl.password|a\\tb'])
})

test('byte order marks, line endings and encodings make no difference', () => {
  const text = 'a=é\\\n  z\nb=2\n'
  const utf16 = Buffer.from(`\ufeff${text}`, 'utf16le')
  const forms = [
    `\ufeff${text}`,
    text.replaceAll('\n', '\r\n'),
    text.replaceAll('\n', '\r'),
    Buffer.from(`\ufeff${text}`),
  ]
  for (const form of [...forms, Buffer.from(text, 'latin1'), utf16, Buffer.from(utf16).swap16()]) {
    assert.equal(read(form), ['a|éz', 'b|2'])
  }
  assert.throws(() => read(utf16.toString()), /UTF-16/)
})

test('JAAS options may be quoted either way or bare, with comments, and without the last semicolon', () => {
  const options = jaas(`a.b.Module REQUIRED /* c */ one = "x;'y" two='//"' three=bare four="\\"\\\\\\101"`)
  assert.equal(options, { one: "x;'y", two: '//"', three: 'bare', four: '"\\A' })
})

test('a JAAS line may be in quotes as a whole', () => {
  assert.equal(jaas(`"M required password='a';"`), { password: 'a' })
})

test('a JAAS line that cannot be read says why, without quoting it', () => {
  const faults: [string, RegExp][] = [
    ['password="hunter2";', /login module/],
    ['M required password="hunter2;', /from character 12/],
    ['M required password=“hunter2”;', /curly quotes/],
    ['M required password="hunter2"; N required;', /more than one/],
  ]
  for (const [value, message] of faults) {
    assert.throws(
      () => jaas(value),
      (error) => message.test(error.message) && !error.message.includes('hunter2'),
    )
  }
})

test('any password survives both rounds of escaping', () => {
  const character = fc.oneof(fc.constantFrom(...'\\"\' ;=#u/*é'), fc.string({ minLength: 1, maxLength: 1 }))
  const property = fc.property(fc.string({ unit: character }), (password) => {
    const value = `M required password="${password.replace(/[\\"]/g, '\\$&')}";`
    const [parsed] = parseProperties(`sasl.jaas.config=${value.replace(/[\\=:#]/g, '\\$&')}`)
    assert.is(parseJaas(parsed).options.get('password'), password)
  })
  fc.assert(property, { seed: 1, numRuns: 500 })
})

test.run()
