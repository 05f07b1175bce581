import { isIP } from 'node:net'
import { invalidConfig, messageOf } from '../api/errors.ts'
import type { TlsOptions } from '../api/options.ts'
import { nearestName } from '../config/nearest-name.ts'
import { kindOf } from '../config/option-reader.ts'
import { type Identity, identitiesOfStore } from '../config/stores/index.ts'
import { refuseIgnoredRestrictions } from '../config/tls-support.ts'
import type { Address } from '../host.ts'

// Node ignores most of these mistakes, and the handshake then fails for a reason that hides them. No value is quoted.

const PEM_OPTIONS = ['ca', 'cert', 'key', 'crl'] as const
/** Node gains options over time, so only near misses of the usual ones are refused. */
const USUAL_OPTIONS = ['rejectUnauthorized', 'checkServerIdentity', 'servername', 'passphrase']
const FOREIGN_NAMES = /^(ca|cert|certificate|key)_?(file|path|location|cert|pem)s?$|^certificate$|^private_?key$/i

/** Throws `INVALID_CONFIG` for the usual slips in Node's TLS options. */
export function checkTlsOptions(options: unknown): TlsOptions {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw invalidConfig(`The tls function must give an object of Node's TLS options, not ${kindOf(options)}.`)
  }
  const tls: TlsOptions = options
  for (const name of Object.keys(tls)) {
    if (FOREIGN_NAMES.test(name)) throw invalidConfig(`Unknown option tls.${name}. Give PEM text in ca, cert and key.`)
    const meant = USUAL_OPTIONS.includes(name) ? undefined : nearestName(name, USUAL_OPTIONS)
    if (meant !== undefined && Math.abs(meant.length - name.length) <= 2) {
      throw invalidConfig(`Unknown option tls.${name}. Did you mean tls.${meant}?`)
    }
  }
  for (const name of PEM_OPTIONS) {
    if ([tls[name]].flat().some(isNotPem)) {
      throw invalidConfig(`tls.${name} is not PEM. Give the file's contents, from "-----BEGIN" on, and not its path.`)
    }
  }
  if (tls.cert && !tls.key && !tls.privateKeyEngine) throw invalidConfig('tls.cert needs its private key in tls.key.')
  if (tls.key && !tls.cert) throw invalidConfig('tls.key needs its certificate in tls.cert.')
  refuseIgnoredRestrictions('tls', tls)
  return tls
}

function isNotPem(value: unknown): boolean {
  const hasText = (typeof value === 'string' || Buffer.isBuffer(value)) && value.length > 0
  return hasText && !value.includes('-----BEGIN')
}

/** The options for one connection. */
export function connectionOptions(given: TlsOptions, { host, port }: Address): TlsOptions {
  // An option that is present but undefined would displace a default, ours or Node's.
  const defined: TlsOptions = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined))
  // SNI may carry only a name, with no final dot. Without it, Node checks the certificate against `host`.
  const servername = isIP(host) === 0 ? host.replace(/\.$/, '') : undefined
  const defaults = { autoSelectFamily: true, servername }
  refuseIgnoredRestrictions('tls', defined)
  return { ...defaults, ...withoutPfxTrust(defined), host, port }
}

/** Opening a store takes tens of milliseconds, too long to repeat for each connection. */
const opened = new WeakMap<Uint8Array, { passphrase: string | undefined; identities: Identity[] }>()

/** Node adds the chain in a `pfx` to the authorities. Where `ca` says whom to trust, the store gives its key alone. */
function withoutPfxTrust(options: TlsOptions): TlsOptions {
  const { pfx, ...rest } = options
  if (!pfx || !options.ca) return options
  const identities = [pfx].flat().flatMap((each) => {
    const { buf, passphrase = options.passphrase } = typeof each === 'object' && 'buf' in each ? each : { buf: each }
    const bytes = typeof buf === 'string' ? Buffer.from(buf) : buf
    const known = opened.get(bytes)
    if (known !== undefined && known.passphrase === passphrase) return known.identities
    try {
      const identities = identitiesOfStore(Buffer.from(bytes), passphrase)
      opened.set(bytes, { passphrase, identities })
      return identities
    } catch (error) {
      throw invalidConfig(`tls.pfx is a store that ${messageOf(error)}.`)
    }
  })
  if (identities.length === 0) throw invalidConfig('tls.pfx holds no private key.')
  if (identities.length === 1) return { ...rest, ...identities[0] }
  return { ...rest, cert: identities.map(({ cert }) => cert), key: identities.map(({ key }) => key) }
}
