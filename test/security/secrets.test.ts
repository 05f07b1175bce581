import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { ProducerOptions } from '../../lib/index.ts'
import { cleanUp, failure, openCluster, watchedProducer } from './support.ts'

/** Long enough for a quotation of it to be cut short. */
const SECRET = `hunter2-${'0123456789'.repeat(150)}`
const TELLTALE = SECRET.slice(0, 14)
const RECORD = { topic: 'orders', value: 'paid' }

const echo = () => (message: Buffer) => ({ error: `cannot accept ${message}` })
const failLikeAnHttpClient = (): never => {
  throw Object.assign(new Error('the vault is sealed'), { request: { authorization: SECRET } })
}

const LOGINS = {
  PLAIN: { mechanism: 'plain', username: 'alice', password: SECRET },
  OAUTHBEARER: { mechanism: 'oauthbearer', token: () => SECRET },
  OWN: { mechanism: 'own', authenticate: ({ exchange }) => exchange(Buffer.from(SECRET)).then(() => {}) },
} satisfies Record<string, ProducerOptions['sasl']>

test.after.each(cleanUp)

for (const [name, sasl] of Object.entries(LOGINS)) {
  test(`a working ${name} producer shows no secret`, async () => {
    const { brokers } = await openCluster({ sasl: { custom: { [name]: () => () => ({ principal: 'alice' }) } } })
    const { producer, shown } = watchedProducer({ brokers, sasl })
    await producer.send(RECORD)
    assert.match(shown(), brokers[0])
    assert.not.match(shown(), TELLTALE)
  })

  test(`no part of a long ${name} secret that the broker echoes is shown`, async () => {
    const { brokers } = await openCluster({ sasl: { custom: { [name]: echo } } })
    const { producer, shown } = watchedProducer({ brokers, sasl })
    const error = await failure(producer.send(RECORD), 'AUTHENTICATION_FAILED', /cannot accept.*\[redacted]/s)
    assert.not.match(shown(error), TELLTALE)
  })
}

const PROVIDERS: Record<string, Partial<ProducerOptions>> = {
  tls: { tls: failLikeAnHttpClient },
  connect: { connect: failLikeAnHttpClient },
  password: { sasl: { ...LOGINS.PLAIN, password: failLikeAnHttpClient } },
  token: { sasl: { mechanism: 'oauthbearer', token: failLikeAnHttpClient } },
}

for (const [name, options] of Object.entries(PROVIDERS)) {
  test(`only the message is kept of what the ${name} function throws`, async () => {
    const { brokers } = await openCluster({ sasl: { users: {}, verifyToken: () => null } })
    const { producer, shown } = watchedProducer({ brokers, ...options })
    const code = options.sasl ? 'AUTHENTICATION_FAILED' : 'CONNECTION_FAILED'
    const error = await failure(producer.ping(), code, /the vault is sealed/)
    assert.ok(error.retriable)
    assert.not.match(shown(error), TELLTALE)
  })
}

test('a passphrase of the wrong type is not quoted', async () => {
  const { brokers } = await openCluster()
  const { producer, shown } = watchedProducer({ brokers, tls: { pfx: Buffer.alloc(8), passphrase: 73514286 as never } })
  const error = await failure(producer.send(RECORD), 'CONNECTION_FAILED', /tls option cannot be used/)
  assert.not.match(shown(error), '73514286')
})

test.run()
