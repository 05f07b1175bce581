import { once } from 'node:events'
import { createServer, type Server, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { text } from 'node:stream/consumers'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { createMechanism } from '../../lib/sasl/index.ts'
import { oidcTokens } from '../../lib/sasl/oidc.ts'
import { assertFails, logIn, refuseAndEcho } from './login.ts'

const SECRET = 'hunter2~secret'
const BASIC = Buffer.from(`app:${SECRET}`).toString('base64')
let server: Server

type Answer = (response: ServerResponse, count: number) => unknown

const json =
  (status: number, body: object): Answer =>
  (response) =>
    response.writeHead(status).end(JSON.stringify(body))
const numbered: Answer = (response, count) =>
  response.end(JSON.stringify({ access_token: `token-${count}`, expires_in: '100' }))

async function endpoint(answer: Answer) {
  const requests: string[] = []
  server = createServer(async (request, response) => {
    answer(response, requests.push(`${request.method} ${request.headers.authorization} ${await text(request)}`))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const tokenUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}/token?key=${SECRET}`
  return { requests, oidc: { tokenUrl, clientId: 'app', clientSecret: SECRET } }
}

function close(): Promise<unknown> {
  server.closeAllConnections()
  return new Promise((resolve) => server.close(resolve))
}

test.after.each(async () => {
  await close()
})

test('connections that open together share one client credentials grant', async () => {
  const { requests, oidc } = await endpoint(numbered)
  const mechanism = createMechanism({
    mechanism: 'oauthbearer',
    oidc: { ...oidc, scope: 'read write', audience: 'kafka' },
  })
  const sent = await Promise.all([logIn(mechanism), logIn(mechanism)])
  assert.equal(sent.flat(), Array(2).fill('n,,\x01auth=Bearer token-1\x01\x01'))
  assert.equal(requests, [`POST Basic ${BASIC} grant_type=client_credentials&scope=read+write&audience=kafka`])
})

test('a token is kept for four fifths of its life', async () => {
  let nowMs = 0
  const tokens = oidcTokens((await endpoint(numbered)).oidc, () => nowMs)
  const got: string[] = []
  for (nowMs of [0, 79_999, 80_000]) got.push(await tokens.get())
  assert.equal(got, ['token-1', 'token-1', 'token-2'])
})

test("a token's own expiry counts when the reply gives none", async () => {
  const { requests, oidc } = await endpoint(
    json(200, { access_token: `e30.${Buffer.from('{"exp":10}').toString('base64url')}.` }),
  )
  let nowMs = 0
  const tokens = oidcTokens(oidc, () => nowMs)
  for (nowMs of [0, 7999, 8000]) await tokens.get()
  assert.is(requests.length, 2)
})

test('a token is dropped when the broker refuses it, and kept when the connection merely ends', async () => {
  const { requests, oidc } = await endpoint(numbered)
  const mechanism = createMechanism({ mechanism: 'oauthbearer', oidc })
  const reset = () => {
    throw new Error('connection reset')
  }
  const counts: number[] = []
  for (const reply of [reset, '{"status":"invalid_token"}', refuseAndEcho, '', '']) {
    await logIn(mechanism, [reply]).catch(() => {})
    counts.push(requests.length)
  }
  assert.equal(counts, [1, 1, 2, 3, 3])
})

test('a failure is not kept', async () => {
  const tokens = oidcTokens(
    (await endpoint((response, count) => (count === 1 ? json(503, {}) : numbered)(response, count))).oidc,
  )
  await assertFails(tokens.get(), { retriable: true, message: /HTTP 503/ })
  assert.is(await tokens.get(), 'token-2')
})

const FAULTS: [string, Answer, boolean, RegExp][] = [
  [
    'refuses and echoes the secret',
    json(401, { error: 'invalid_client', error_description: `${SECRET} ${BASIC}` }),
    false,
    /HTTP 401: invalid_client/,
  ],
  ['redirects', (response) => response.writeHead(307, { location: '/elsewhere' }).end(), false, /HTTP 307/],
  ['limits the rate', json(429, {}), true, /HTTP 429/],
  ['sends a page', (response) => response.end(`<html>${SECRET}`), true, /without an access_token/],
  ['sends too much', (response) => response.write(Buffer.alloc(300_000)), true, /over 262144 bytes/],
  ['hangs up', (response) => response.destroy(), true, /gave no token/],
]

for (const [fault, answer, retriable, message] of FAULTS) {
  test(`an endpoint that ${fault} fails the login ${retriable ? 'for now' : 'for good'}`, async () => {
    const { requests, oidc } = await endpoint(answer)
    await assertFails(oidcTokens(oidc).get(), { retriable, message, secrets: [SECRET, BASIC] })
    assert.is(requests.length, 1)
  })
}

test('an endpoint that stalls, before its reply or within it, is given up at the time limit', async () => {
  const { oidc } = await endpoint((response, count) => count > 1 && response.write('{'))
  const tokens = oidcTokens({ ...oidc, timeoutMs: 100 })
  await assertFails(tokens.get(), { retriable: true, message: /within 100 ms/ })
  await assertFails(tokens.get(), { retriable: true, message: /within 100 ms/ })
})

test.run()
