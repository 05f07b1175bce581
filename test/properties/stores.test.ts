// Stores and slips that are rare, and need no broker to judge.
import { execFileSync } from 'node:child_process'
import { X509Certificate } from 'node:crypto'
import { copyFileSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import type { ConnectionOptions } from 'node:tls'
import * as assert from 'uvu/assert'
import { optionsFromProperties } from '../../lib/index.ts'
import { everyView } from '../sasl/login.ts'
import { needs, program, scratchFolder } from '../support/kafka/index.ts'

const test = needs('openssl', 'java')
const { path: cwd } = scratchFolder()
const at = (file: string) => join(cwd, file)
const run = (command: string, line: string) => execFileSync(command, line.split(' '), { cwd, stdio: 'pipe' })
const openssl = (line: string) => run(program('openssl'), line)
const tlsOf = (lines: object) =>
  optionsFromProperties({ 'security.protocol': 'SSL', ...lines }).tls as ConnectionOptions
const storeOf = (file: string, more = {}) =>
  tlsOf({ 'ssl.keystore.location': at(file), 'ssl.keystore.password': 'secret', ...more })
const pemOf = (name: string) => readFileSync(at(`${name}.pem`), 'utf8')

function issue(name: string, subject: string, issuer?: string): void {
  const signer = issuer ? ` -CA ${issuer}.pem -CAkey ${issuer}.key` : ''
  openssl(
    `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${subject} -keyout ${name}.key -out ${name}.pem${signer}`,
  )
}
const pack = (file: string, name: string, more = '') =>
  openssl(`pkcs12 -export -in ${name}.pem -inkey ${name}.key -name ${name} -passout pass:secret -out ${file}${more}`)

test.before(() => {
  issue('old', 'authority')
  issue('new', 'authority')
  issue('client', 'client', 'new')
  issue('stranger', 'stranger')
})

test('a chain goes to the authority that signed it, among those of one name', () => {
  execFileSync('sh', ['-c', 'cat old.pem new.pem > both.pem'], { cwd })
  pack('rollover.p12', 'client', ' -certfile both.pem')
  assert.is(storeOf('rollover.p12').cert, pemOf('client') + pemOf('new'))
})

test('of two keys, the one from a trusted authority is presented', () => {
  pack('two.p12', 'stranger')
  pack('client.p12', 'client')
  run(
    'keytool',
    '-importkeystore -srckeystore client.p12 -srcstorepass secret -destkeystore two.p12 -deststorepass secret',
  )
  const subjectOf = ({ cert }: ConnectionOptions) => new X509Certificate(cert as string).subject
  assert.is(subjectOf(storeOf('two.p12')), 'CN=stranger')
  assert.is(subjectOf(storeOf('two.p12', { 'ssl.truststore.location': at('new.pem') })), 'CN=client')
})

test('a store with a SHA-224 MAC opens', () => {
  pack('mac.p12', 'client', ' -macalg sha224')
  assert.is(storeOf('mac.p12').cert, pemOf('client'))
})

test('a new certificate is held back until its key has come', () => {
  const put = (name: string, kind: string) => copyFileSync(at(`${name}.${kind}`), at(`current.${kind}`))
  for (const kind of ['pem', 'key']) put('client', kind)
  const tls = tlsOf({ 'ssl.certificate.location': at('current.pem'), 'ssl.key.location': at('current.key') })
  const { emitWarning } = process
  const warnings: unknown[] = []
  process.emitWarning = (message) => void warnings.push(message)
  put('stranger', 'pem')
  assert.is(tls.cert, pemOf('client'))
  process.emitWarning = emitWarning
  assert.match(warnings.join(), "not the certificate's")
  put('stranger', 'key')
  assert.is(tls.cert, pemOf('stranger'))
})

test('a secret that has landed in a path or an address is refused, and not quoted', () => {
  const bearer =
    'security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url=https://127.0.0.1/\nsasl.oauthbearer.assertion.'
  for (const text of [
    'security.protocol=SSL\nssl.truststore.location=ca.jks \\\nssl.truststore.password=SECRET',
    'bootstrap.servers=127.0.0.1:9092 security.protocol=SSL ssl.truststore.password=SECRET',
    `security.protocol=SSL\nssl.keystore.location=${'SECRET'.repeat(200)}`,
    `${bearer}private.key.file=-----BEGIN PRIVATE KEY-----SECRET`,
    `${bearer}file=eyJhbGc.eyJzdWI.SECRET`,
  ]) {
    const isClear = (error: Error) =>
      /runs on|not its contents/.test(error.message) && !everyView(error).includes('SECRET')
    assert.throws(() => optionsFromProperties(text), isClear, text)
  }
})

test.run()
