import { createHash, createHmac } from 'node:crypto'
import { invalidConfig } from '../api/errors.ts'
import { callProvider, type Mechanism, type Provider, refused } from './mechanism.ts'
import { redacting } from './redact.ts'
import { type Fields, isFields, isText, optionalText, refuseUnknown, requireProvider } from './validate.ts'

/** AWS credentials, in the shape that the AWS SDK's providers give. */
export interface AwsCredentials {
  /** The access key's id. */
  readonly accessKeyId: string
  /** The access key's secret. */
  readonly secretAccessKey: string
  /** Only temporary credentials have one. */
  readonly sessionToken?: string
}

/** Amazon MSK's IAM access control. It implies TLS. */
export interface AwsMskIamOptions {
  /** Chooses AWS_MSK_IAM. */
  mechanism: 'aws-msk-iam'
  /** The cluster's region. Default: the one in the broker's host name, or else `AWS_REGION`. */
  region?: string
  /** Gives credentials for each new connection, as the AWS SDK's `fromNodeProviderChain()` does. */
  credentials: Provider<AwsCredentials>
}

/** What a signature covers. */
export interface ConnectRequest {
  host: string
  region: string
  time: Date
  expiresSeconds: number
}

const ALGORITHM = 'AWS4-HMAC-SHA256'
const EXPIRES_SECONDS = 900
const REGION_IN_HOST = /\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?\.?$/i

export function awsMskIam(options: Fields): Mechanism {
  refuseUnknown('sasl', options, ['mechanism', 'region', 'credentials'])
  const givenRegion = optionalText('sasl.region', options.region)
  if (givenRegion !== undefined && !/^[a-z0-9-]+$/.test(givenRegion)) {
    throw invalidConfig("sasl.region must be the name of an AWS region, such as 'eu-west-1'.")
  }
  const provider = requireProvider('sasl.credentials', options.credentials, '{ accessKeyId, secretAccessKey }')
  return {
    name: 'AWS_MSK_IAM',
    impliesTls: true,
    async authenticate({ host, exchange }) {
      const { AWS_REGION, AWS_DEFAULT_REGION } = process.env
      const region = givenRegion || REGION_IN_HOST.exec(host)?.[1].toLowerCase() || AWS_REGION || AWS_DEFAULT_REGION
      if (!region) throw refused(`The host name ${host} does not show its AWS region. Set sasl.region, or AWS_REGION.`)
      const credentials = readCredentials(await callProvider('sasl.credentials', provider))
      const payload = signConnect(credentials, { host, region, time: new Date(), expiresSeconds: EXPIRES_SECONDS })
      const message = Buffer.from(JSON.stringify({ ...payload, 'user-agent': 'millrace' }))
      const secrets = [credentials.secretAccessKey, credentials.sessionToken ?? '', payload['x-amz-signature']]
      await redacting(exchange(message), secrets)
    },
  }
}

function readCredentials(given: unknown): AwsCredentials {
  const { accessKeyId, secretAccessKey, sessionToken }: Fields = isFields(given) ? given : {}
  if (isText(accessKeyId) && isText(secretAccessKey)) {
    return { accessKeyId, secretAccessKey, sessionToken: isText(sessionToken) ? sessionToken : undefined }
  }
  throw refused('The sasl.credentials function must give { accessKeyId, secretAccessKey }, both non-empty strings.')
}

/** The login message: the parameters of a GET presigned with Signature Version 4, under lower-case names. */
export function signConnect(credentials: AwsCredentials, request: ConnectRequest): Record<string, string> {
  const time = request.time.toISOString().replace(/[-:]|\.\d+/g, '')
  const scope = [time.slice(0, 8), request.region, 'kafka-cluster', 'aws4_request']
  // In the sorted order that the signature needs.
  const parameters = Object.entries({
    Action: 'kafka-cluster:Connect',
    'X-Amz-Algorithm': ALGORITHM,
    'X-Amz-Credential': [credentials.accessKeyId, ...scope].join('/'),
    'X-Amz-Date': time,
    'X-Amz-Expires': String(request.expiresSeconds),
    ...(credentials.sessionToken ? { 'X-Amz-Security-Token': credentials.sessionToken } : {}),
    'X-Amz-SignedHeaders': 'host',
  })
  const query = parameters.map(([name, value]) => `${name}=${percentEncode(value)}`).join('&')
  const canonical = ['GET', '/', query, `host:${request.host}`, '', 'host', sha256('')].join('\n')
  const key = scope.reduce(hmac, Buffer.from(`AWS4${credentials.secretAccessKey}`))
  return {
    version: '2020_10_22',
    host: request.host,
    ...Object.fromEntries(parameters.map(([name, value]) => [name.toLowerCase(), value])),
    'x-amz-signature': hmac(key, [ALGORITHM, time, scope.join('/'), sha256(canonical)].join('\n')).toString('hex'),
  }
}

/** `encodeURIComponent` spares five characters that AWS does not. */
function percentEncode(text: string): string {
  return encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`)
}

function sha256(text: string): string {
  return createHash('sha256').update(text).digest('hex')
}

function hmac(key: Buffer, text: string): Buffer {
  return createHmac('sha256', key).update(text).digest()
}
