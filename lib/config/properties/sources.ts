// Properties that come from somewhere other than a text: an object, the environment, or a file that it names.
import { readFileSync, statSync } from 'node:fs'
import { invalidConfig, messageOf } from '../../api/errors.ts'
import { kindOf } from '../option-reader.ts'
import { MAX_TEXT_BYTES, type Property, parseProperties } from './syntax.ts'

/** Environment variables, such as `process.env`. */
export type Environment = Readonly<Record<string, string | undefined>>

/** A property that has no line. */
export type Setting = Omit<Property, 'line'> & { readonly origin: string }

const ENV_PREFIX = 'MILLRACE_X_'
/** node-rdkafka's names for certificates that are given as text. */
const PEM_NAMES: Readonly<Record<string, string>> = {
  ssl_ca: 'ssl.ca.pem',
  ssl_certificate: 'ssl.certificate.pem',
  ssl_key: 'ssl.key.pem',
}

export function settingIf(name: string, value: string | undefined, origin: string): Setting[] {
  return value === undefined ? [] : [{ name, value, origin }]
}

/** The last of each name. */
export function inOrder(settings: readonly Setting[]): Property[] {
  const last = new Map(settings.map((setting) => [setting.name, setting]))
  return settings.filter((each) => last.get(each.name) === each).map((each, index) => ({ ...each, line: index + 1 }))
}

export function fromObject(object: object): Setting[] {
  return Object.entries(object).flatMap(([name, value]) =>
    value === undefined || value === null
      ? []
      : {
          name: Object.hasOwn(PEM_NAMES, name) ? PEM_NAMES[name] : name,
          value: textOf(name, value),
          origin: 'in the object',
        },
  )
}

function textOf(name: string, value: unknown): string {
  if (name.endsWith('_cb')) return 'a callback'
  if (['string', 'number', 'boolean', 'bigint'].includes(typeof value)) return String(value)
  if (value instanceof Uint8Array) return new TextDecoder().decode(value)
  if (Array.isArray(value) && value.every((each) => typeof each === 'string')) return value.join()
  const advice = name === 'kafkaJS' ? " For kafkajs's settings, import millrace/kafkajs." : ''
  throw invalidConfig(`The property ${name} must be a string, a number or a boolean, not ${kindOf(value)}.${advice}`)
}

/** The variables, and then the file, which wins. */
export function fromEnvironment(env: Environment, path = env.MILLRACE_CONFIG || undefined): Setting[] {
  const nameOf = (variable: string): string => variable.slice(ENV_PREFIX.length).toLowerCase().replace(/_/g, '.')
  return [
    ...settingIf('bootstrap.servers', env.KAFKA_BROKERS?.trim() || undefined, '$KAFKA_BROKERS'),
    ...Object.keys(env)
      .filter((variable) => variable.startsWith(ENV_PREFIX))
      .flatMap((variable) => settingIf(nameOf(variable), env[variable]?.trim(), `$${variable}`)),
    ...(path === undefined ? [] : fromFile(path)),
  ]
}

function fromFile(path: string): Setting[] {
  try {
    const stats = statSync(path)
    if (stats.size > MAX_TEXT_BYTES || stats.isCharacterDevice()) throw new Error('it is not a file of 1 MiB or less')
    const properties = parseProperties(readFileSync(path))
    return properties.map(({ name, value, line }) => ({ name, value, origin: `${path}, line ${line}` }))
  } catch (error) {
    throw invalidConfig(`Cannot read the properties in ${path}: ${messageOf(error)}`)
  }
}
