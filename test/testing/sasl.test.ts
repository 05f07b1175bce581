import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { SaslOptions } from '../../lib/testing/index.ts'
import { connect, nameOf, type RawClient } from './raw-client.ts'

const users = { alice: 'secret', bob: 'hunter2' }

function say(client: RawClient, text: string) {
  const answer = client.ask('SaslAuthenticate', 2, { message: Buffer.from(text) })
  return { ...answer, error: nameOf(answer.errorCode), text: answer.message.toString() }
}

function logIn(client: RawClient, mechanism: string, text: string) {
  client.ask('SaslHandshake', 1, { mechanism })
  return say(client, text)
}

function loggedIn(sasl: SaslOptions) {
  const world = connect({ sasl: { users, ...sasl } })
  return { ...world, answer: logIn(world.client, 'PLAIN', '\0alice\0secret') }
}

test('before a login only one ApiVersions is allowed', () => {
  const { client } = connect({ sasl: { users } })
  client.ask('ApiVersions', 0, {})
  client.send('ApiVersions', 0, {})

  assert.equal([client.state, client.replies], ['closed', []])
})

test('a mechanism that is not offered is refused with the list of those that are', () => {
  const { client } = connect({ sasl: { users, mechanisms: ['scram-sha-512'] } })

  assert.equal(client.ask('SaslHandshake', 1, { mechanism: 'PLAIN' }), { errorCode: 33, mechanisms: ['SCRAM-SHA-512'] })
  assert.is(client.state, 'closed')
})

test('a handshake on a port without SASL is an illegal state', () => {
  assert.equal(connect().client.ask('SaslHandshake', 1, { mechanism: 'PLAIN' }), { errorCode: 34, mechanisms: [] })
})

test('the first request after the session ends closes the connection', async () => {
  const { client, answer, advance } = loggedIn({ sessionLifetimeMs: 2000 })
  await advance(1999)
  client.ask('Metadata', 1, {})
  await advance(1)
  client.send('Metadata', 1, {})

  assert.equal([answer.sessionLifetimeMs, client.state, client.replies], [2000n, 'closed', []])
})

test('a session can be renewed, but not for another principal', async () => {
  const { client, advance } = loggedIn({ sessionLifetimeMs: 2000 })
  await advance(3000)
  assert.is(logIn(client, 'PLAIN', '\0alice\0secret').error, 'NONE')
  await advance(1000)

  assert.is(logIn(client, 'PLAIN', '\0bob\0hunter2').error, 'SASL_AUTHENTICATION_FAILED')
})

test('a request in the middle of a renewal closes the connection', () => {
  const { client, answer } = loggedIn({ sessionLifetimeMs: 2n ** 63n - 1n })
  client.ask('SaslHandshake', 1, { mechanism: 'PLAIN' })
  client.send('Metadata', 1, {})

  assert.equal([answer.sessionLifetimeMs, client.state], [2n ** 63n - 1n, 'closed'])
})

test('a token sets the principal and the lifetime, with its extensions', () => {
  const verifyToken = (token: string, { pool }: Record<string, string>) => ({
    principal: `${token}@${pool}`,
    lifetimeMs: 900,
  })
  const { client, cluster } = connect({ sasl: { verifyToken, sessionLifetimeMs: 5000 } })

  assert.is(logIn(client, 'OAUTHBEARER', 'n,,\x01auth=Bearer abc\x01pool=p1\x01\x01').sessionLifetimeMs, 900n)
  assert.is(cluster.connections()[0].principal, 'abc@p1')
})

test('a bad token gets a challenge first and the error second', () => {
  const { client } = connect({ sasl: { verifyToken: () => null } })
  const { error, text } = logIn(client, 'OAUTHBEARER', 'n,,\x01auth=Bearer abc\x01\x01')

  assert.equal([error, text], ['NONE', '{"status":"invalid_token"}'])
  assert.is(say(client, '\x01').error, 'SASL_AUTHENTICATION_FAILED')
})

test('a custom mechanism may take several rounds', () => {
  const riddle = () => (message: Buffer) =>
    `${message}` === 'friend' ? { principal: 'guest' } : { challenge: Buffer.from('speak') }
  const { client } = connect({ sasl: { custom: { RIDDLE: riddle } } })

  assert.is(logIn(client, 'RIDDLE', 'hello').text, 'speak')
  say(client, 'friend')
  assert.is(client.ask('Metadata', 1, {}).topics[0].name, 'orders')
})

test.run()
