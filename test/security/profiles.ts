import { signConnect } from '../../lib/sasl/aws-msk-iam.ts'
import type { CoreOptions } from '../../lib/testing/options.ts'
import type { SaslStep } from '../../lib/testing/sasl/mechanisms.ts'

export const CONNECTION_STRING =
  'Endpoint=sb://demo.servicebus.windows.net/;SharedAccessKeyName=Root;SharedAccessKey=bWFkZSt1cA/+='
export const AWS = { accessKeyId: 'MADE_UP', secretAccessKey: 'made-up-secret' }
export const GOOGLE_TOKEN = 'made-up-access-token'

const users = { user: 'secret' }
let sessionCount = 0

/** The signature's arithmetic is checked against AWS's signer elsewhere; this checks what it covers. */
function checkIam(message: Buffer): SaslStep {
  const given = JSON.parse(message.toString())
  const region = given['x-amz-credential'].split('/')[2]
  const time = new Date(given['x-amz-date'].replace(/(....)(..)(..T..)(..)/, '$1-$2-$3:$4:'))
  const expected = signConnect(AWS, { host: given.host, region, time, expiresSeconds: 900 })
  if (given['x-amz-signature'] !== expected['x-amz-signature']) return { error: 'Access denied' }
  const reply = Buffer.from(JSON.stringify({ version: given.version, 'request-id': 'made-up' }))
  return { principal: `${given.host} ${region} ${++sessionCount}`, lifetimeMs: 1000, reply }
}

function checkGoogleToken(token: string) {
  const [header, claims, accessToken] = token.split('.').map((part) => Buffer.from(part, 'base64url').toString())
  const { exp, iat, iss, sub, scope } = JSON.parse(claims)
  const isWhole = JSON.parse(header).alg === 'GOOG_OAUTH2_TOKEN' && exp > iat && iss && sub && scope
  return isWhole && accessToken === GOOGLE_TOKEN ? { principal: sub } : null
}

/** The embedded cluster, set up as each service is described by its documentation and by other clients' reports. */
export const SERVICES = {
  'Azure Event Hubs': { profile: 'event-hubs', sasl: { users: { $ConnectionString: CONNECTION_STRING } } },
  'Amazon MSK': { profile: '3.9', sasl: { custom: { AWS_MSK_IAM: () => checkIam } } },
  'Confluent Cloud': {
    // The lowest versions that KIP-896 leaves, or higher.
    versions: { Produce: [3, 13], Metadata: [4, 13] },
    sasl: {
      users,
      mechanisms: ['PLAIN', 'OAUTHBEARER'],
      verifyToken: (_token, { logicalCluster, identityPoolId }) =>
        logicalCluster && identityPoolId ? { principal: identityPoolId } : null,
    },
  },
  Redpanda: {
    transactionVersion: 1,
    versions: { Produce: 7, Metadata: 8, InitProducerId: 3, EndTxn: 3 },
    sasl: { users, mechanisms: ['SCRAM-SHA-256'] },
  },
  WarpStream: { profile: '3.9', sasl: { users, mechanisms: ['PLAIN'] } },
  'Google Managed Kafka': { profile: '3.9', sasl: { verifyToken: checkGoogleToken } },
} satisfies Record<string, CoreOptions>
