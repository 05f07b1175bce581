import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { realpathSync, writeFileSync } from 'node:fs'
import type { AddressInfo } from 'node:net'
import { dirname, join } from 'node:path'
import { text } from 'node:stream/consumers'
import { type ConnectionOptions, connect, createServer, type Server } from 'node:tls'
import * as assert from 'uvu/assert'
import { optionsFromProperties } from '../../lib/config/properties/index.ts'
import { makeCertificates, needs, program, scratchFolder } from '../support/kafka/index.ts'

const test = needs('java', 'openssl')
let folder: ReturnType<typeof scratchFolder>
let certificates: Awaited<ReturnType<typeof makeCertificates>>
let server: Server

test.before(async () => {
  folder = scratchFolder()
  certificates = await makeCertificates(folder.path)
  const run = (path: string, line: string) => execFileSync(path, line.split(' '), { cwd: folder.path, stdio: 'pipe' })
  const keytool = join(dirname(realpathSync(program('java'))), 'keytool')
  run(program('openssl'), 'pkcs12 -export -in client.pem -inkey client.key -out client.p12 -passout pass:changeit')
  run(program('openssl'), 'pkcs8 -topk8 -in client.key -out locked.key -passout pass:changeit')
  run(
    keytool,
    '-importkeystore -srckeystore client.p12 -srcstorepass changeit -destkeystore both.jks -deststoretype jks -deststorepass changeit',
  )
  run(keytool, '-importcert -noprompt -alias ca -file ca.pem -keystore both.jks -storepass changeit')
  writeFileSync(join(folder.path, 'client-store.pem'), certificates.key + certificates.cert)

  const { ca, brokerCert: cert, brokerKey: key } = certificates
  server = createServer({ ca, cert, key, requestCert: true, rejectUnauthorized: false }, (socket) => {
    socket.on('error', () => {}).end(`${socket.authorized ? 'client' : 'anonymous'} ${socket.getCipher().name}`)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
})

test.after(async () => {
  await once(server.close(), 'close')
  folder.remove()
})

/** In these lines `@` stands for the folder of certificates. */
function tlsOf(...lines: string[]): ConnectionOptions {
  const { tls } = optionsFromProperties(
    ['security.protocol=SSL', ...lines].join('\n').replaceAll('@', `${folder.path}/`),
  )
  return tls === true ? {} : (tls as ConnectionOptions)
}

/** Whom the server saw and by which cipher, or the code of the failure. */
function greeting(options: ConnectionOptions): Promise<string> {
  const { port } = server.address() as AddressInfo
  return text(connect({ host: '127.0.0.1', port, ...options })).catch((error) => error.code)
}

test("every form of trust store and key store that Kafka's clients take makes a mutual connection", async () => {
  const continued = (pem: string) => pem.trim().replaceAll('\n', ' \\\n  ')
  const escaped = (pem: string) => pem.replaceAll('\n', '\\n')
  const { ca, cert, key } = certificates
  const files = [
    ['ssl.ca.location=@ca.pem', 'ssl.certificate.location=@client.pem', 'ssl.key.location=@client.key'],
    [
      'ssl.ca.location=@',
      'ssl.certificate.location=@client.pem',
      'ssl.key.location=@locked.key',
      'ssl.key.password=changeit',
    ],
    ['ssl.truststore.type=PEM', 'ssl.truststore.location=@ca.pem', 'ssl.keystore.location=@client-store.pem'],
    [
      'ssl.truststore.location=@both.jks',
      'ssl.truststore.password=changeit',
      'ssl.keystore.location=@client.p12',
      'ssl.keystore.password=changeit',
    ],
    [
      `ssl.truststore.certificates=${continued(ca)}`,
      `ssl.keystore.certificate.chain=${continued(cert)}`,
      `ssl.keystore.key=${continued(key)}`,
    ],
    [`ssl.ca.pem=${escaped(ca)}`, `ssl.certificate.pem=${escaped(cert)}`, `ssl.key.pem=${escaped(key)}`],
  ]
  for (const lines of files) assert.match(await greeting(tlsOf(...lines)), /^client /, lines[0])
})

test('the chain and the host name are each checked until a line turns that check off', async () => {
  const stranger = (...lines: string[]) => greeting({ ...tlsOf(...lines), servername: 'other.test' })
  const noHostCheck = 'ssl.endpoint.identification.algorithm='
  assert.is(await stranger('ssl.ca.location=@ca.pem', `${noHostCheck}https`), 'ERR_TLS_CERT_ALTNAME_INVALID')
  assert.match(await stranger('ssl.ca.location=@ca.pem', noHostCheck), /^anonymous/)
  assert.match(await stranger(noHostCheck), /SELF_SIGNED|UNABLE_TO_VERIFY/)
  assert.match(await stranger('enable.ssl.certificate.verification=false'), /^anonymous/)
})

test("Java's protocol and cipher names restrict the connection", async () => {
  const lines = ['ssl.enabled.protocols=TLSv1.2,TLSv1.1', 'ssl.cipher.suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384']
  assert.is(await greeting(tlsOf('ssl.ca.location=@ca.pem', ...lines)), 'anonymous ECDHE-ECDSA-AES256-GCM-SHA384')
})

test('a store that cannot be used is an error with the remedy, never a fall back to the default trust', () => {
  assert.throws(() => tlsOf('ssl.ca.location=@missing.pem'), /cannot be read \(ENOENT/)
  assert.throws(() => tlsOf('ssl.ca.location=@client.key'), /no certificate in PEM/)
  assert.throws(() => tlsOf('ssl.truststore.location=@client.p12'), /does not match|password/)
  assert.throws(() => tlsOf('ssl.truststore.location=@both.jks', 'ssl.truststore.password=wrong'), /does not match/)
  assert.throws(() => tlsOf('ssl.keystore.location=@both.jks'), /ssl\.key\.password/)
  assert.throws(() => tlsOf('ssl.certificate.location=@client.pem'), /certificate but no key/)
})

test.run()
