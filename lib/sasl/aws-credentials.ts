import { invalidConfig, messageOf } from '../api/errors.ts'
import type { AwsCredentials } from './aws-msk-iam.ts'
import { type Provider, quote, refused, unavailable } from './mechanism.ts'
import { loadOptionalPeer } from './optional-peer.ts'

/** Whom a properties file asks to log in as. With neither field, whoever the environment says. */
export interface AwsIdentity {
  profile?: string
  role?: { arn: string; sessionName?: string; externalId?: string; stsRegion?: string; keys?: AwsCredentials }
}

type SdkProvider = () => Promise<AwsCredentials & { expiration?: Date }>

/** What is used of `@aws-sdk/credential-providers`. */
interface Sdk {
  fromNodeProviderChain(options: { profile?: string }): SdkProvider
  fromTemporaryCredentials?(options: object): SdkProvider
}

const PACKAGE = '@aws-sdk/credential-providers'
/** Each client of the SDK brings this one. It has the chain, but cannot assume a role that is named outside a profile. */
const CHAIN_PACKAGE = '@aws-sdk/credential-provider-node'
const RENEW_BEFORE_MS = 300_000

/** Credentials in the order of AWS's library for Java: the role, the profile, the environment's keys, and then the chain. */
export function awsCredentials({ profile, role }: AwsIdentity): Provider<AwsCredentials> {
  if (role !== undefined) {
    const { fromTemporaryCredentials } = loadSdk() ?? {}
    if (fromTemporaryCredentials === undefined) throw needsSdk('awsRoleArn')
    const source = role.keys ?? awsCredentials({ profile })
    const params = { RoleArn: role.arn, RoleSessionName: role.sessionName ?? 'millrace', ExternalId: role.externalId }
    const clientConfig = { region: role.stsRegion ?? (process.env.AWS_REGION || 'us-east-1') }
    const masterCredentials = typeof source === 'function' ? async () => source() : source
    return explained(untilExpiry(fromTemporaryCredentials({ params, clientConfig, masterCredentials })), role.keys)
  }
  if (profile !== undefined) {
    const sdk = loadSdk()
    if (sdk === undefined) throw needsSdk('awsProfileName')
    return explained(sdk.fromNodeProviderChain({ profile }))
  }
  let chain: SdkProvider | undefined
  return () => {
    const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey, AWS_SESSION_TOKEN } = process.env
    if (accessKeyId && secretAccessKey) return { accessKeyId, secretAccessKey, sessionToken: AWS_SESSION_TOKEN }
    chain ??= loadSdk()?.fromNodeProviderChain({})
    if (chain !== undefined) return explained(chain)()
    throw refused(
      `MSK IAM needs AWS credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or, for a role, a profile or SSO, install ${PACKAGE}.`,
    )
  }
}

function loadSdk(): Sdk | undefined {
  const sdk = loadOptionalPeer(PACKAGE) as Sdk | undefined
  if (sdk !== undefined) return sdk
  const chain = loadOptionalPeer(CHAIN_PACKAGE) as { defaultProvider: Sdk['fromNodeProviderChain'] } | undefined
  return chain && { fromNodeProviderChain: chain.defaultProvider }
}

function needsSdk(option: string): Error {
  return invalidConfig(
    `sasl.jaas.config sets ${option}, which takes AWS's own package, and other credentials would log in as someone else. Install ${PACKAGE}.`,
  )
}

/** The SDK would ask STS again for every connection. */
function untilExpiry(provider: SdkProvider): SdkProvider {
  let kept: ReturnType<SdkProvider> | undefined
  let renewAtMs = 0
  return () => {
    if (kept !== undefined && Date.now() < renewAtMs) return kept
    renewAtMs = Number.POSITIVE_INFINITY
    kept = provider()
    kept.then(
      ({ expiration }) => {
        renewAtMs = (expiration?.getTime() ?? 0) - RENEW_BEFORE_MS
      },
      () => {
        renewAtMs = 0
      },
    )
    return kept
  }
}

/** Having no credentials, or being denied a role, is a refusal. Anything else may be an outage of the source. */
function explained(provider: SdkProvider, keys?: AwsCredentials): SdkProvider {
  return () =>
    provider().catch((error: unknown) => {
      const { name = '', $metadata } = error as { name?: string; $metadata?: { httpStatusCode?: number } }
      const words = quote(messageOf(error), [keys?.secretAccessKey ?? '', keys?.sessionToken ?? ''])
      const isAbsent = /from any providers|SSO session|needs AWS credentials/.test(words)
      const fail = isAbsent || name === 'AccessDenied' || $metadata?.httpStatusCode === 403 ? refused : unavailable
      throw fail(
        `AWS's provider chain gave no credentials: ${words.replace(/\.$/, '')}. Check the role or profile, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.`,
      )
    })
}
