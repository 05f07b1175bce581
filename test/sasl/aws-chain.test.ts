// AWS's real provider chain, given files and loopback endpoints of the test's own. The instance metadata lookup is off.
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { optionsFromProperties } from '../../lib/index.ts'
import { createMechanism } from '../../lib/sasl/index.ts'
import { scratchFolder } from '../support/kafka/index.ts'
import { assertFails, logIn } from './login.ts'

const folder = scratchFolder()
const realEnv = process.env
const asked: string[] = []
const Expiration = new Date(Date.now() + 3_600_000).toISOString()
const endpoint = createServer(async (request, response) => {
  const form = new URLSearchParams(await text(request))
  const action = form.get('Action')
  asked.push(`${action} ${form.get('RoleArn')}`)
  const keys = `<AccessKeyId>${action}</AccessKeyId><SecretAccessKey>made-up</SecretAccessKey><SessionToken>t</SessionToken>`
  const credentials = `<Credentials>${keys}<Expiration>${Expiration}</Expiration></Credentials>`
  response.setHeader('connection', 'close')
  if (action !== null)
    response.end(`<${action}Response><${action}Result>${credentials}</${action}Result></${action}Response>`)
  else response.end(JSON.stringify({ AccessKeyId: 'TASK', SecretAccessKey: 'made-up', Token: 't', Expiration }))
})
await once(endpoint.listen(0, '127.0.0.1'), 'listening')
const url = `http://127.0.0.1:${(endpoint.address() as AddressInfo).port}`

function fileWith(name: string, content: string): string {
  writeFileSync(join(folder.path, name), content)
  return join(folder.path, name)
}

const PROFILES = fileWith('credentials', '[billing]\naws_access_key_id=BILLING\naws_secret_access_key=made-up\n')
const ROLE = 'arn:aws:iam::123456789012:role/writer'

function mechanismFor(jaas: string, variables: Record<string, string> = {}) {
  process.env = {
    HOME: folder.path,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_ENDPOINT_URL: url,
    AWS_SHARED_CREDENTIALS_FILE: PROFILES,
    AWS_CONFIG_FILE: fileWith('config', ''),
    AWS_REGION: 'eu-north-1',
    // Or the SDK prints which versions of Node it will support.
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
    ...variables,
  }
  const module = 'software.amazon.msk.auth.iam.IAMLoginModule'
  return createMechanism(
    optionsFromProperties(`security.protocol=SASL_SSL\nsasl.jaas.config=${module} required ${jaas};`).sasl,
  )
}

/** The key's id and the region that the login is signed with. */
async function signerOf(mechanism: ReturnType<typeof mechanismFor>): Promise<string> {
  const [id, , region] = JSON.parse((await logIn(mechanism, [], 'kafka.internal'))[0])['x-amz-credential'].split('/')
  return `${id} ${region}`
}

test.after.each(() => {
  process.env = realEnv
  asked.length = 0
})

test.after(() => {
  endpoint.close()
  folder.remove()
})

test('a profile is taken from the environment or from the JAAS line, and the region from AWS_REGION', async () => {
  assert.is(await signerOf(mechanismFor('', { AWS_PROFILE: 'billing' })), 'BILLING eu-north-1')
  assert.is(await signerOf(mechanismFor('awsProfileName="billing"')), 'BILLING eu-north-1')
})

test("a task's role and a pod's role are found", async () => {
  assert.is(await signerOf(mechanismFor('', { AWS_CONTAINER_CREDENTIALS_FULL_URI: url })), 'TASK eu-north-1')
  const pod = { AWS_WEB_IDENTITY_TOKEN_FILE: fileWith('token', 'made-up'), AWS_ROLE_ARN: ROLE }
  assert.is(await signerOf(mechanismFor('', pod)), 'AssumeRoleWithWebIdentity eu-north-1')
})

test("the JAAS line's role is assumed once for many connections", async () => {
  const mechanism = mechanismFor(`awsRoleArn="${ROLE}" awsProfileName="billing"`)
  assert.equal([await signerOf(mechanism), await signerOf(mechanism)], Array(2).fill('AssumeRole eu-north-1'))
  assert.equal(asked, [`AssumeRole ${ROLE}`])
})

test('with no credentials anywhere, the login is refused with the remedy', async () => {
  await assertFails(signerOf(mechanismFor('')), { retriable: false, message: /Check the role or profile/ })
})

test.run()
