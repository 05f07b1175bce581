import type { ProducerOptions } from '../../api/options.ts'
import { readSecurity, type SecurityOptions } from './security.ts'
import { Sheet, type UnusedProperty, unquoted } from './sheet.ts'
import { parseProperties } from './syntax.ts'
import { readTuning } from './tuning.ts'

export type { UnusedProperty }

/** Options for `new Producer`. `brokers` is absent if the file names none, and must then be added. */
export type PropertiesOptions = Omit<ProducerOptions, 'serializers' | 'onBatches'> & {
  /** What could not be used, and why. It is not enumerable, so the options can be passed or spread as they are. */
  readonly unused: readonly UnusedProperty[]
}

const REASONS: readonly (readonly [RegExp, string])[] = [
  [/^(retries|message\.send\.max\.retries)$/, 'There is no retry count: records are retried until deliveryTimeoutMs.'],
  [/^(retry|reconnect)\.backoff\./, 'Backoff is automatic.'],
  [/^max\.block\.ms$/, 'No call blocks: deliveryTimeoutMs covers the wait for metadata.'],
  [/^(key|value)\.serializer$/, 'A Java class cannot run here. Set the serializers option.'],
  [/^compression\.(\w+\.)?level$/, 'A level applies only to gzip or zstd, when that is the codec.'],
  [/^client\.dns\.lookup$/, "All of a host's addresses are tried."],
  [/^(schema\.registry|basic\.auth|bearer\.auth)\./, 'It is for a schema registry.'],
  [
    /^(group\.|session\.timeout|auto\.(offset|commit)|enable\.auto\.|fetch\.|max\.poll|heartbeat\.)|\.deserializer$/,
    'It is for consumers.',
  ],
  [/^/, 'Millrace has no such setting.'],
]

/**
 * Turns a Java or librdkafka `.properties` file into options. Certificate files that it names are read now.
 * Throws `INVALID_CONFIG` for a value that it cannot read, and for security that it cannot honour.
 *
 * @param text The file's contents.
 * @param given `tls` or `sasl` to use in place of the file's, for a login that a file cannot describe.
 */
export function optionsFromProperties(text: string | Uint8Array, given: SecurityOptions = {}): PropertiesOptions {
  const sheet = new Sheet(parseProperties(text))
  const servers = sheet.take('bootstrap.servers', 'metadata.broker.list')
  const brokers = servers && unquoted(servers)
  const options = { ...(brokers && { brokers }), ...readTuning(sheet), ...readSecurity(sheet, brokers ?? '', given) }
  for (const [names, reason] of REASONS) sheet.setAsideAll(names, reason)
  return Object.defineProperty(options, 'unused', { value: sheet.unused }) as PropertiesOptions
}
