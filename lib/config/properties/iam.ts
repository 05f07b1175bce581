import { type AwsIdentity, awsCredentials } from '../../sasl/aws-credentials.ts'
import type { SaslOptions } from '../../sasl/index.ts'
import { type JaasOptions, takeOption } from './jaas.ts'

/** The options of AWS's `IAMLoginModule`. */
export function readIam(jaas: JaasOptions): SaslOptions {
  const identity: AwsIdentity = { profile: takeOption(jaas, 'awsProfileName') }
  const arn = takeOption(jaas, 'awsRoleArn')
  if (arn !== undefined) {
    const [accessKeyId, secretAccessKey, sessionToken, sessionName, externalId] = [
      ...['AccessKeyId', 'SecretAccessKey', 'SessionToken'],
      ...['SessionName', 'ExternalId'],
    ].map((name) => takeOption(jaas, `awsRole${name}`))
    const keys = accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken } : undefined
    identity.role = { arn, sessionName, externalId, keys, stsRegion: takeOption(jaas, 'awsStsRegion') }
  }
  return { mechanism: 'aws-msk-iam', credentials: awsCredentials(identity) }
}
