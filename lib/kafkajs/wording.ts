// Programs match on the opening words of kafkajs's messages, so ours begin with them and go on to say more.
import type { KafkaConfig } from './types.ts'

export const OPENINGS: Readonly<Record<string, string>> = {
  UNKNOWN_TOPIC_OR_PARTITION: 'This server does not host this topic-partition',
  INVALID_TOPIC_EXCEPTION: 'The request attempted to perform an operation on an invalid topic',
  TOPIC_AUTHORIZATION_FAILED: 'Not authorized to access topics: [Topic authorization failed]',
  MESSAGE_TOO_LARGE: 'The request included a message larger than the max message size the server will accept',
  INVALID_RECORD: 'This record has failed the validation on broker and hence be rejected',
  INVALID_TIMESTAMP: 'The timestamp of the message is out of acceptable range',
  UNSUPPORTED_SASL_MECHANISM: 'The broker does not support the requested SASL mechanism',
  ILLEGAL_SASL_STATE: 'Request is not valid given the current SASL state',
}

const LOGIN_NAMES: Readonly<Record<string, string>> = {
  'SCRAM-SHA-256': 'SCRAM SHA256',
  'SCRAM-SHA-512': 'SCRAM SHA512',
  AWS: 'AWS-IAM',
}

/** As `SASL SCRAM SHA256 authentication`. */
export function loginName(sasl: KafkaConfig['sasl']): string {
  const mechanism = String(sasl?.mechanism ?? '').toUpperCase()
  return mechanism === '' ? 'SASL authentication' : `SASL ${LOGIN_NAMES[mechanism] ?? mechanism} authentication`
}
