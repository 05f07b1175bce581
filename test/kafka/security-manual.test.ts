// Runs the examples of the pages on security and services. They take every address from the environment, and get only
// loopback addresses and made-up credentials there. The certificates take the openssl command.
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { type AddressInfo, connect } from 'node:net'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'
import * as assert from 'uvu/assert'
import type { ClusterOptions } from '../../lib/testing/index.ts'
import { AWS, CONNECTION_STRING, GOOGLE_TOKEN, SERVICES } from '../security/profiles.ts'
import { atCleanUp, cleanUp, newCertificates, openCluster, openTokenEndpoint } from '../security/support.ts'
import { needs, scratchFolder } from '../support/kafka/index.ts'
import type { Certificates } from '../support/kafka/security.ts'

const test = needs('openssl')
const ROOT = fileURLToPath(new URL('../..', import.meta.url))
const TOKEN = 'made-up-token'
const passwords = { sasl: { users: { user: 'secret' } } }
const tokens = { sasl: { verifyToken: (token: string) => (token === TOKEN ? { principal: 'app' } : null) } }

/** By the heading above the example. */
const CLUSTERS: Record<string, ClusterOptions> = {
  TLS: {},
  'Client certificates': { tls: { requestCert: true } },
  Passwords: passwords,
  'OAuth with a token endpoint': tokens,
  'OAuth with a token function': tokens,
  'Your own mechanism': passwords,
  'Proxies and tunnels': {},
  'From a properties file': passwords,
  'Google Managed Service for Apache Kafka': SERVICES['Google Managed Kafka'],
  ...SERVICES,
}

let pki: Certificates

/** An HTTP proxy that leads to one port on loopback, whatever it is asked for. */
async function openProxy(port: number): Promise<string> {
  const proxy = createServer().on('connect', (_request, near) => {
    const far = connect(port, '127.0.0.1', () => near.write('HTTP/1.1 200 OK\r\n\r\n'))
    near.pipe(far).pipe(near)
    near.on('error', () => {}).on('close', () => far.destroy())
    far.on('error', () => near.destroy())
    atCleanUp(() => near.destroy())
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  atCleanUp(() => new Promise((resolve) => proxy.close(resolve)))
  return `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`
}

function newProject(broker: string): string {
  const { path, remove } = scratchFolder()
  atCleanUp(remove)
  const files = {
    'ca.pem': pki.ca,
    'client.pem': pki.cert,
    'client.key': pki.key,
    'token.jwt': `${TOKEN}\n`,
    'client.properties': `bootstrap.servers=${broker}\nsecurity.protocol=SASL_SSL\nsession.timeout.ms=45000
sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required username='user' password='secret';`,
  }
  for (const [name, text] of Object.entries(files)) writeFileSync(join(path, name), text)
  mkdirSync(join(path, 'node_modules'))
  symlinkSync(ROOT, join(path, 'node_modules/millrace'), 'junction')
  return path
}

async function runExample(heading: string, code: string): Promise<void> {
  const options = CLUSTERS[heading] ?? assert.unreachable(`no cluster is listed for ${heading}`)
  const tls = { cert: pki.brokerCert, key: pki.brokerKey, ca: pki.ca, ...options.tls }
  const cluster = await openCluster({ ...options, tls })
  const port = Number(cluster.brokers[0].split(':')[1])
  cluster.advertise(1, { host: 'localhost', port })
  const cwd = newProject(`localhost:${port}`)
  const { oidc } = await openTokenEndpoint('oidc-secret', () => TOKEN, pki)
  const env = {
    NODE_EXTRA_CA_CERTS: code.includes('ca.pem') ? undefined : join(cwd, 'ca.pem'),
    KAFKA_BROKERS: `localhost:${port}`,
    KAFKA_USERNAME: 'user',
    KAFKA_PASSWORD: 'secret',
    TOKEN_URL: oidc.tokenUrl,
    CLIENT_ID: oidc.clientId,
    CLIENT_SECRET: oidc.clientSecret,
    PROXY_URL: await openProxy(port),
    AWS_REGION: 'eu-west-1',
    AWS_ACCESS_KEY_ID: AWS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: AWS.secretAccessKey,
    CONNECTION_STRING,
    GOOGLE_ACCESS_TOKEN: GOOGLE_TOKEN,
    GOOGLE_SERVICE_ACCOUNT: 'billing@example.test',
  }
  const args = ['--input-type=module', '--eval', code]
  const { stderr, stdout } = await promisify(execFile)(process.execPath, args, { cwd, env, timeout: 60_000 })
  assert.equal([stderr, cluster.values('orders'), cluster.protocolErrors], ['', ['paid'], []])
  assert.not.match(stdout, 'undefined')
}

test.before(async () => {
  pki = await newCertificates()
})
test.after.each(cleanUp)

for (const page of ['docs/security.md', 'docs/services.md', 'docs/properties.md']) {
  for (const section of readFileSync(join(ROOT, page), 'utf8').split(/^## /m)) {
    const [heading] = section.split('\n')
    // This one needs a KDC, and runs in same-file.test.ts.
    if (heading === 'Kerberos') continue
    for (const [index, [, code]] of [...section.matchAll(/^```js\n([\s\S]*?)^```/gm)].entries()) {
      test(`example ${index + 1} under "${heading}" stores its record`, () => runExample(heading, code))
    }
  }
}

test.run()
