import { invalidConfig, type ProducerError } from '../api/errors.ts'
import type { Address } from '../host.ts'
import { kindOf } from './option-reader.ts'

const DEFAULT_PORT = 9092
const MAX_QUOTED_CHARS = 300
const TLS_SCHEMES = ['ssl', 'sasl_ssl', 'kafka+ssl', 'tls']
/** Any other scheme is a listener's name, which says nothing about its protocol. A web address is some other service's. */
const LISTENER_NAME = /^(?!https?$)[\w.-]+$/i

export interface Seed extends Address {
  /** The entry had a scheme such as `SASL_SSL://`. */
  readonly impliesTls: boolean
}

/** Parses broker addresses as people paste them. */
export function parseBrokers(list: unknown): Seed[] {
  const texts: unknown[] = Array.isArray(list) ? list : [list]
  const entries = texts.flatMap((text) => {
    if (typeof text === 'string') return text.split(/[\s,;]+/).filter((entry) => entry !== '')
    throw invalidConfig(`brokers must be a string such as "localhost:9092", or an array of them, not ${kindOf(text)}.`)
  })
  if (entries.length > 0) return entries.map(parseEntry)
  throw invalidConfig(`brokers is ${JSON.stringify(list)}. Give at least one address, such as "localhost:9092".`)
}

function parseEntry(entry: string): Seed {
  // Not quoted, as what stands before the sign is likely a password.
  if (entry.includes('@')) throw invalidConfig('A broker address contains "@". Put credentials in the sasl option.')
  const [, scheme = 'plaintext', rest] = /^(?:([^:/]+):\/\/)?(.*?)\/?$/.exec(entry) as string[]
  const impliesTls = TLS_SCHEMES.includes(scheme.toLowerCase())
  if (!impliesTls && !LISTENER_NAME.test(scheme)) {
    throw badEntry(
      entry,
      'its scheme is none of PLAINTEXT, SSL, SASL_PLAINTEXT and SASL_SSL, nor the name of a listener',
    )
  }
  const parts =
    /^\[([\da-f:.]+(?:%[\w.-]+)?)\](?::(.*))?$/i.exec(rest) ??
    /^([\da-f]*:[\da-f]*:[\da-f:.]*(?:%[\w.-]+)?)$/i.exec(rest) ??
    /^([\p{L}\d_.-]+)(?::(.*))?$/u.exec(rest)
  if (parts === null) throw badEntry(entry, 'it has no valid host')
  const [, host, portText = String(DEFAULT_PORT)] = parts
  if (host.includes(':') && !URL.canParse(`http://[${host.split('%')[0]}]`))
    throw badEntry(entry, 'it has no valid host')
  const port = /^\d+$/.test(portText) ? Number(portText) : 0
  if (port < 1 || port > 65_535) throw badEntry(entry, 'its port is not a number from 1 to 65535')
  if (/^\d+$/.test(host)) throw badEntry(entry, 'it has no host')
  return { host, port, impliesTls }
}

function badEntry(entry: string, reason: string): ProducerError {
  return invalidConfig(
    `Cannot use the broker address ${JSON.stringify(entry.slice(0, MAX_QUOTED_CHARS))}: ${reason}. Write host:port, or [::1]:9092.`,
  )
}

/** `host:port`, with brackets around an IPv6 host. */
export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`
}
