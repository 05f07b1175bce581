import { readFileSync } from 'node:fs'
import { generateAuthTokenFromCredentialsProvider } from 'aws-msk-iam-sasl-signer-js'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { ProducerError } from '../../lib/api/errors.ts'
import { signConnect } from '../../lib/sasl/aws-msk-iam.ts'
import { createMechanism, type SaslContext } from '../../lib/sasl/index.ts'
import { scram } from '../../lib/sasl/scram.ts'
import { assertFails, logIn, refuseAndEcho } from './login.ts'

const vectors = JSON.parse(readFileSync(new URL('../../fixtures/vectors.json', import.meta.url), 'utf8'))
const [RFC] = vectors.scram_sha_256.cases
const SECRET = 'hunter2-secret'
const AWS = { accessKeyId: 'MADE_UP', secretAccessKey: SECRET, sessionToken: "made+up/token==!'()*" }
const MSK_HOST = 'b-1.demo.abc123.c2.kafka.eu-west-1.amazonaws.com'

const plain = (password: unknown) => createMechanism({ mechanism: 'plain', username: 'alice', password })
const rfcScram = (more = {}) =>
  scram(256, { username: RFC.user, password: RFC.password, ...more }, () => RFC.client_nonce)
const bearer = (token: () => unknown, extensions?: object) =>
  createMechanism({ mechanism: 'oauthbearer', token, extensions })
const iam = (more = {}) => createMechanism({ mechanism: 'aws-msk-iam', credentials: async () => AWS, ...more })
const own = (authenticate: (context: SaslContext) => unknown) => createMechanism({ mechanism: 'mine', authenticate })

test('PLAIN sends the name and the current password', async () => {
  const passwords = ['pé', 'rotated']
  const mechanism = plain(async () => passwords.shift())
  assert.equal([...(await logIn(mechanism)), ...(await logIn(mechanism))], ['\0alice\0pé', '\0alice\0rotated'])
})

test('a secret that the broker echoes is cleared from its error', async () => {
  const mechanisms = [
    plain(SECRET),
    bearer(() => SECRET),
    own(({ exchange }) => exchange(Buffer.from(`me\0${SECRET}`))),
  ]
  for (const mechanism of mechanisms) {
    await assertFails(logIn(mechanism, [refuseAndEcho]), {
      retriable: false,
      message: /\[redacted]/,
      secrets: [SECRET],
    })
  }
  const echoed = logIn(iam(), [refuseAndEcho], MSK_HOST)
  await assertFails(echoed, { retriable: false, message: /signature":"\[redacted]/, secrets: [AWS.sessionToken] })
})

test('a short password is cleared where it stands alone, and leaves other words whole', async () => {
  await assertFails(logIn(plain('e'), [refuseAndEcho]), {
    retriable: false,
    message: /^The broker refused: .alice.\[redacted]$/,
  })
})

test('an error of the connection comes out of every mechanism as it went in', async () => {
  const reset = new Error('connection reset')
  const mechanisms = [
    plain(SECRET),
    rfcScram(),
    bearer(() => SECRET),
    iam(),
    own(({ exchange }) => exchange(Buffer.of(1))),
  ]
  for (const mechanism of mechanisms) {
    const context = { host: MSK_HOST, port: 1, exchange: () => Promise.reject(reset) }
    assert.is(await mechanism.authenticate(context).catch((error) => error), reset)
    assert.is(reset.message, 'connection reset')
  }
})

test('a provider that throws fails the login retriably, and what its error carries is left behind', async () => {
  const broken = () => Promise.reject(Object.assign(new Error('vault is down'), { request: { key: SECRET } }))
  for (const mechanism of [plain(broken), bearer(broken), iam({ credentials: broken })]) {
    await assertFails(logIn(mechanism, [], MSK_HOST), { retriable: true, message: /vault is down/, secrets: [SECRET] })
  }
})

test('a provider that gives the wrong thing fails the login for good', async () => {
  const wrong = () => ({ secret: SECRET })
  for (const mechanism of [plain(wrong), bearer(wrong), iam({ credentials: wrong })]) {
    await assertFails(logIn(mechanism, [], MSK_HOST), { retriable: false, message: /must give/, secrets: [SECRET] })
  }
})

test('SCRAM makes the exchange of RFC 7677', async () => {
  assert.equal(await logIn(rfcScram(), [RFC.server_first, RFC.server_final]), [RFC.client_first, RFC.client_final])
})

test('SCRAM escapes the name, marks a delegation token and never repeats a nonce', async () => {
  const mechanism = createMechanism({
    mechanism: 'scram-sha-512',
    username: 'a,b=c',
    password: SECRET,
    tokenAuth: true,
  })
  const firstMessage = () => logIn(mechanism, [refuseAndEcho]).catch((error) => error.message)
  assert.match(await firstMessage(), /: n,,n=a=2Cb=3Dc,r=\w{48},tokenauth=true$/)
  assert.is.not(await firstMessage(), await firstMessage())
})

const SCRAM_FAULTS: [string, string[], RegExp][] = [
  ['signs wrongly', [RFC.server_first, RFC.server_final.replace('6', '7')], /signature is wrong/],
  ['does not sign', [RFC.server_first, ''], /signature is wrong/],
  ['reports an error', [RFC.server_first, 'e=invalid-proof'], /invalid-proof/],
  ['changes the nonce', [RFC.server_first.replace('r=r', 'r=x')], /nonce/],
  ['asks for too few iterations', [RFC.server_first.replace('4096', '4095')], /4095 SCRAM iterations/],
  ['asks for billions of iterations', [RFC.server_first.replace('4096', '2000000000')], /2000000000 SCRAM iterations/],
  ['sends no challenge', [''], /malformed/],
]

for (const [fault, replies, message] of SCRAM_FAULTS) {
  test(`SCRAM refuses a broker that ${fault}`, async () => {
    await assertFails(logIn(rfcScram(), replies), { retriable: false, message, secrets: [RFC.password] })
  })
}

test("OAUTHBEARER sends the token, with the token's extensions over those of the options", async () => {
  assert.equal(await logIn(bearer(() => 'a.b.')), ['n,,\x01auth=Bearer a.b.\x01\x01'])
  const mechanism = bearer(() => ({ token: 't', extensions: { pool: 'new' } }), { cluster: 'lkc-1', pool: 'old' })
  assert.equal(await logIn(mechanism), ['n,,\x01auth=Bearer t\x01cluster=lkc-1\x01pool=new\x01\x01'])
})

test("OAUTHBEARER acknowledges the broker's objection and fails with it, even if the broker then says nothing more", async () => {
  const acknowledgements: string[] = []
  const replies = [
    `{"status":"invalid_token","token":"${SECRET}"}`,
    (message: string) => String(acknowledgements.push(message)),
  ]
  await assertFails(
    logIn(
      bearer(() => SECRET),
      replies,
    ),
    { retriable: false, message: /invalid_token/, secrets: [SECRET] },
  )
  assert.equal(acknowledgements, ['\x01'])
})

test('a token that could smuggle an extension is not sent', async () => {
  await assertFails(logIn(bearer(() => `${SECRET}\x01a=b`)), {
    retriable: false,
    message: /token alone/,
    secrets: [SECRET],
  })
})

test('MSK IAM signs as in the published vector', () => {
  const [known] = vectors.aws_msk_iam.cases
  const credentials = { accessKeyId: known.access_key_id, secretAccessKey: known.secret_access_key }
  const request = {
    host: known.host,
    region: known.region,
    time: new Date(known.time),
    expiresSeconds: known.expires_s,
  }
  assert.equal(signConnect(credentials, request), known.payload)
})

test("MSK IAM signs as AWS's own signer does, with a session token and without", async () => {
  for (const credentials of [AWS, { ...AWS, sessionToken: undefined }]) {
    // Given fixed credentials, the signer looks nothing up.
    const options = { region: 'eu-west-1', awsCredentialsProvider: async () => credentials }
    const { token, expiryTime } = await generateAuthTokenFromCredentialsProvider(options)
    const { host, searchParams } = new URL(Buffer.from(token, 'base64url').toString())
    searchParams.delete('User-Agent')
    const theirs = Object.fromEntries([...searchParams].map(([name, value]) => [name.toLowerCase(), value]))

    const request = { host, region: options.region, time: new Date(expiryTime - 900_000), expiresSeconds: 900 }

    assert.equal(signConnect(credentials, request), { ...theirs, host, version: '2020_10_22' })
  }
})

test("MSK IAM signs for the broker's host, in the region given or else the one in its name", async () => {
  const cases = [
    [MSK_HOST, undefined, 'eu-west-1'],
    ['boot-abc.c1.kafka-serverless.us-east-2.amazonaws.com', undefined, 'us-east-2'],
    [MSK_HOST, 'ap-south-1', 'ap-south-1'],
  ]
  for (const [host, region, expected] of cases) {
    const payload = JSON.parse((await logIn(iam({ region }), [], host))[0])
    assert.equal([payload.host, payload['x-amz-credential'].split('/')[2]], [host, expected])
  }
  await assertFails(logIn(iam(), [], 'kafka.internal'), { retriable: false, message: /Set sasl\.region/ })
})

test("a mechanism of the user's own gets the address and each reply, as a method of its options", async () => {
  const options = {
    mechanism: 'mine',
    greeting: 'hello',
    async authenticate({ host, port, exchange }: SaslContext) {
      await exchange(await exchange(Buffer.from(`${this.greeting} ${host}:${port}`)))
    },
  }
  assert.equal(await logIn(createMechanism(options), ['challenge']), ['hello localhost:9092', 'challenge'])
})

test("what a mechanism of the user's own throws is a refusal, unless it says that it is retriable", async () => {
  const throwing = (error: Error) => logIn(own(() => Promise.reject(error)))
  await assertFails(throwing(new Error('bad proof')), { retriable: false, message: /bad proof/ })
  await assertFails(throwing(Object.assign(new Error('later'), { retriable: true })), {
    retriable: true,
    message: /later/,
  })
  const typed = new ProducerError('UNSUPPORTED', 'no')
  assert.is(await throwing(typed).catch((error) => error), typed)
})

test.run()
