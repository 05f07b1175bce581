import type { ProducerOptions } from '../index.ts'
import type { KafkaConfig } from './types.ts'

/** kafkajs takes anything true for TLS, such as text from the environment, and Node passes over what is blank. */
export function toTls(ssl: KafkaConfig['ssl']): ProducerOptions['tls'] {
  if (!ssl) return undefined
  if (typeof ssl !== 'object') return typeof ssl === 'function' ? ssl : true
  const isBlank = (value: unknown): boolean => (value ?? '') === '' || (value as { length?: number }).length === 0
  // Half of a pair is never presented.
  const hasIdentity = !isBlank(ssl.cert) && !(isBlank(ssl.key) && isBlank(ssl.privateKeyEngine))
  const kept = Object.entries(ssl).filter(([name, value]) =>
    name === 'cert' || name === 'key' ? hasIdentity : value !== null && (value !== '' || name === 'servername'),
  )
  // Programs rotate certificates by assigning to the object that they gave.
  return kept.length === Object.keys(ssl).length ? ssl : Object.fromEntries(kept)
}
