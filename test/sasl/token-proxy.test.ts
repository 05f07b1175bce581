import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { type AddressInfo, connect } from 'node:net'
import * as assert from 'uvu/assert'
import { optionsFromProperties } from '../../lib/index.ts'
import { createMechanism } from '../../lib/sasl/index.ts'
import { chooseProxy } from '../../lib/sasl/proxy.ts'
import { atCleanUp, cleanUp, newCertificates, openTokenEndpoint } from '../security/support.ts'
import { needs } from '../support/kafka/index.ts'
import { assertFails, logIn } from './login.ts'

const test = needs('openssl')
test.after.each(cleanUp)

/** A proxy that leads to the endpoint's loopback port, whatever it is asked for. */
async function openProxy(tokenUrl: string, login?: string) {
  const port = Number(new URL(tokenUrl).port)
  const seen: string[] = []
  const proxy = createServer((incoming, response) => {
    seen.push(`${incoming.method} ${incoming.url}`)
    const { method, headers } = incoming
    incoming.pipe(request({ host: '127.0.0.1', port, method, headers, agent: false }, (reply) => reply.pipe(response)))
  }).on('connect', ({ url, headers }, near) => {
    seen.push(`CONNECT ${url}`)
    near.on('error', () => {})
    if (headers['proxy-authorization'] !== (login && `Basic ${btoa(login)}`))
      return near.resume().end('HTTP/1.1 407 No\r\n\r\n')
    const far = connect(port, '127.0.0.1', () => near.write('HTTP/1.1 200 OK\r\n\r\n')).on('error', () => {})
    near.pipe(far).pipe(near)
    far.on('close', () => near.resume())
  })
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  atCleanUp(() => new Promise((resolve) => proxy.close(resolve)))
  return { seen, port: (proxy.address() as AddressInfo).port }
}

test('an HTTPS endpoint is reached through a tunnel, whose password is checked and never shown', async () => {
  const { oidc } = await openTokenEndpoint('secret', () => 'the-token', await newCertificates())
  const { seen, port } = await openProxy(oidc.tokenUrl, 'me:p@ssword')
  const through = (login: string) =>
    logIn(createMechanism({ mechanism: 'oauthbearer', oidc: { ...oidc, proxy: `http://${login}@127.0.0.1:${port}` } }))

  assert.match((await through('me:p%40ssword'))[0], 'Bearer the-token')
  assert.equal(seen, [`CONNECT ${new URL(oidc.tokenUrl).host}`])
  await assertFails(through('me:mistyped'), { retriable: true, message: /proxy .* HTTP 407/, secrets: ['mistyped'] })
})

test("Java's proxy properties are followed", async () => {
  const { oidc } = await openTokenEndpoint('secret', () => 'the-token')
  const { seen, port } = await openProxy(oidc.tokenUrl)
  const settings = { 'token.endpoint.url': oidc.tokenUrl, 'client.id': 'app', 'client.secret': 'secret' }
  const { sasl } = optionsFromProperties({
    'security.protocol': 'SASL_PLAINTEXT',
    'sasl.mechanism': 'OAUTHBEARER',
    ...Object.fromEntries(Object.entries(settings).map(([name, value]) => [`sasl.oauthbearer.${name}`, value])),
    'http.proxyHost': '127.0.0.1',
    'http.proxyPort': port,
  })
  assert.match((await logIn(createMechanism(sasl)))[0], 'Bearer the-token')
  assert.equal(seen, [`POST ${oidc.tokenUrl}`])
})

test("the environment's proxy is chosen, but not for an exempt host or for plain HTTP on this machine", () => {
  const env = { HTTPS_PROXY: 'proxy.test:3128', http_proxy: 'plain.test:80', NO_PROXY: '.inside.test' }
  const urls = ['https://id.test', 'https://id.inside.test', 'https://notinside.test', 'http://localhost']
  assert.equal(
    urls.map((url) => chooseProxy(undefined, new URL(url), env)?.url.host),
    ['proxy.test:3128', undefined, 'proxy.test:3128', undefined],
  )
})

test.run()
