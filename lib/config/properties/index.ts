import { invalidConfig } from '../../api/errors.ts'
import type { ProducerOptions } from '../../api/options.ts'
import { resolverFor } from './providers.ts'
import { readSecurity, type SecurityOptions } from './security.ts'
import { Sheet, type UnusedProperty, unquoted } from './sheet.ts'
import { type Environment, fromEnvironment, fromObject, inOrder } from './sources.ts'
import { type Property, parseProperties } from './syntax.ts'
import { readTuning, warningsFor } from './tuning.ts'
import { REASONS } from './unused.ts'

export type { UnusedProperty }

/** Options for `new Producer`. `brokers` is absent if the file names none, and must then be added. */
export type PropertiesOptions = Omit<ProducerOptions, 'serializers' | 'onBatches'> & {
  /** What could not be used, and why. It is not enumerable, so the options can be passed or spread as they are. */
  readonly unused: readonly UnusedProperty[]
  /** Where Millrace will differ from the client that the file was written for. It is not enumerable either. */
  readonly warnings: readonly string[]
}

/**
 * Turns a Java or librdkafka `.properties` file into options. Certificate files that it names are read now, and
 * again for each connection.
 * Throws `INVALID_CONFIG` for a value that it cannot read, and for security that it cannot honour.
 *
 * @param source The file's contents, or an object of properties as node-rdkafka takes it.
 * @param given `tls` or `sasl` to use in place of the file's, for a login that a file cannot describe.
 */
export function optionsFromProperties(
  source: string | Uint8Array | object,
  given: SecurityOptions = {},
): PropertiesOptions {
  const isObject = Object.prototype.toString.call(source) === '[object Object]'
  return toOptions(isObject ? inOrder(fromObject(source as object)) : parseProperties(source as string), given)
}

/**
 * Reads what the `millrace` command reads: `KAFKA_BROKERS`, a property from each variable such as `MILLRACE_X_CLIENT_ID`,
 * and then the properties file that `MILLRACE_CONFIG` names. Throws `INVALID_CONFIG` if none of them gives brokers.
 *
 * @param given As for `optionsFromProperties`.
 */
export function optionsFromEnv(env: Environment = process.env, given: SecurityOptions = {}): PropertiesOptions {
  const options = toOptions(inOrder(fromEnvironment(env)), given)
  if (options.brokers) return options
  throw invalidConfig('The environment names no brokers. Set KAFKA_BROKERS, or MILLRACE_CONFIG to a properties file.')
}

export function toOptions(properties: readonly Property[], given: SecurityOptions): PropertiesOptions {
  const settings = properties.filter(({ name }) => !/^config\.providers($|\.)/.test(name))
  const sheet = new Sheet(settings, resolverFor(properties))
  const servers = sheet.take('bootstrap.servers', 'metadata.broker.list')
  const brokers = servers && unquoted(servers)
  const options = { ...(brokers && { brokers }), ...readTuning(sheet), ...readSecurity(sheet, brokers ?? '', given) }
  for (const [names, reason] of REASONS) sheet.setAsideAll(names, reason)
  const reports = { unused: { value: sheet.unused }, warnings: { value: warningsFor(properties) } }
  return Object.defineProperties(options, reports) as PropertiesOptions
}
