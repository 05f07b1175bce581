import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { nearestName } from '../../lib/config/nearest-name.ts'
import { createMechanism } from '../../lib/sasl/index.ts'
import { everyView } from './login.ts'

const SECRET = 'hunter2-secret'
const user = { username: 'alice', password: SECRET }
const oidc = { tokenUrl: 'https://localhost/token', clientId: 'app', clientSecret: SECRET }
const token = () => SECRET

const MISTAKES: [string, unknown, RegExp][] = [
  ['a string in place of options', SECRET, /sasl must be an object, but is a string/],
  ['no mechanism', user, /sasl\.mechanism must be/],
  ['a misspelt mechanism', { mechanism: 'scram-sha512', ...user }, /Did you mean 'scram-sha-512'/],
  ['a mechanism that is not built in', { mechanism: 'constructor' }, /needs a sasl\.authenticate/],
  [
    'a misspelt option',
    { mechanism: 'plain', username: 'a', pasword: SECRET },
    /sasl\.pasword\. Did you mean password/,
  ],
  ['an unset password', { mechanism: 'plain', username: 'a', password: undefined }, /sasl\.password.*is undefined/],
  ['NUL in a password', { mechanism: 'plain', username: 'a', password: `\0${SECRET}` }, /NUL/],
  ['tokenAuth as text', { mechanism: 'scram-sha-256', ...user, tokenAuth: 'false' }, /true or false/],
  ['a fixed token', { mechanism: 'oauthbearer', token: SECRET }, /sasl\.token must be a function/],
  ['two sources of tokens', { mechanism: 'oauthbearer', token, oidc }, /exactly one/],
  ['an extension named auth', { mechanism: 'oauthbearer', token, extensions: { auth: SECRET } }, /not 'auth'/],
  ['a separator in an extension', { mechanism: 'oauthbearer', token, extensions: { a: `${SECRET}\x01` } }, /printable/],
  ['a token URL without a scheme', { mechanism: 'oauthbearer', oidc: { ...oidc, tokenUrl: SECRET } }, /https:/],
  [
    'a misspelt OIDC option',
    { mechanism: 'oauthbearer', oidc: { ...oidc, scopes: 'a' } },
    /sasl\.oidc\.scopes\. Did you mean scope\?/,
  ],
  ['no time for OIDC', { mechanism: 'oauthbearer', oidc: { ...oidc, timeoutMs: 0 } }, /timeoutMs/],
  ['fixed AWS credentials', { mechanism: 'aws-msk-iam', credentials: { secretAccessKey: SECRET } }, /a function/],
  ['a region that is no name', { mechanism: 'aws-msk-iam', region: 'US East', credentials: token }, /sasl\.region/],
  ['authenticate that is no function', { mechanism: 'mine', authenticate: SECRET }, /must be a function/],
]

for (const [mistake, options, message] of MISTAKES) {
  test(`${mistake} is refused, by name and without the secret`, () => {
    assert.throws(
      () => createMechanism(options),
      (error) => error.code === 'INVALID_CONFIG' && message.test(error.message) && !everyView(error).includes(SECRET),
    )
  })
}

test("a mechanism has Kafka's name however it was spelt, shows no secret, and implies TLS only for MSK", () => {
  const mechanisms = [
    { mechanism: 'PLAIN', ...user },
    { mechanism: 'scram-sha-256', ...user },
    { mechanism: 'SCRAM_SHA_512', ...user },
    { mechanism: 'oauthbearer', oidc },
    { mechanism: 'AWS_MSK_IAM', credentials: token },
    { mechanism: 'gssapi', key: SECRET, authenticate() {} },
  ].map(createMechanism)
  assert.equal(
    mechanisms.map(({ name, impliesTls }) => (impliesTls ? `${name} over TLS` : name)),
    ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER', 'AWS_MSK_IAM over TLS', 'GSSAPI'],
  )
  assert.not.match(everyView(mechanisms), SECRET)
})

test('the nearest name is found across typos, case, separators and missing units, and not for a stranger', () => {
  const names = ['acks', 'brokers', 'clientId', 'lingerMs', 'requestTimeoutMs', 'connectTimeoutMs', 'tls']
  const given = ['akcs', 'broker', 'client.id', 'LINGER', 'requestTimeout', 'connectionTimeout', 'colour', '']
  assert.equal(
    given.map((name) => nearestName(name, names)),
    [...names.slice(0, 6), undefined, undefined],
  )
})

test.run()
