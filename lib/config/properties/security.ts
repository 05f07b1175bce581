import type { ProducerOptions } from '../../api/options.ts'
import { nearestName } from '../nearest-name.ts'
import { readSasl } from './sasl.ts'
import { badProperty, choice, type Sheet } from './sheet.ts'
import { readTls } from './tls.ts'

/** The options that `security.protocol` and the properties under it become. */
export type SecurityOptions = Pick<ProducerOptions, 'tls' | 'sasl'>

const PROTOCOLS = {
  PLAINTEXT: { tls: false, sasl: false },
  SSL: { tls: true, sasl: false },
  SASL_PLAINTEXT: { tls: false, sasl: true },
  SASL_SSL: { tls: true, sasl: true },
}

const TLS_NAMES = /^(ssl\.|enable\.ssl\.)/
const SASL_NAMES = /^sasl\./

/** Misspelt and so left out, any of these would mean less protection than the file's author meant. */
const PROTECTIVE_NAMES = [
  'security.protocol',
  'ssl.truststore.location',
  'ssl.truststore.certificates',
  'ssl.ca.location',
  'ssl.crl.location',
  'ssl.enabled.protocols',
  'ssl.cipher.suites',
]

export function readSecurity(sheet: Sheet, brokers: string, given: SecurityOptions): SecurityOptions {
  const protocol = readProtocol(sheet, brokers, given)
  const options: SecurityOptions = {}
  if (given.tls !== undefined) options.tls = given.tls
  else if (protocol.tls) options.tls = readTls(sheet)
  if (given.sasl !== undefined) options.sasl = given.sasl
  else if (protocol.sasl) options.sasl = readSasl(sheet)

  if (given.tls !== undefined) sheet.setAsideAll(TLS_NAMES, 'The tls option was given.')
  else if (!protocol.tls) sheet.setAsideAll(TLS_NAMES, 'security.protocol does not ask for TLS.')
  if (given.sasl !== undefined) sheet.setAsideAll(SASL_NAMES, 'The sasl option was given.')
  else if (!protocol.sasl) sheet.setAsideAll(SASL_NAMES, 'security.protocol does not ask for SASL.')
  refuseMisspelt(sheet)
  return options
}

function readProtocol(sheet: Sheet, brokers: string, given: SecurityOptions): { tls: boolean; sasl: boolean } {
  const scheme = /(?<![\w.-])(SASL_SSL|SSL|SASL_PLAINTEXT):\/\//i.exec(brokers)?.[1].toUpperCase()
  const implied = scheme === undefined ? undefined : PROTOCOLS[scheme as keyof typeof PROTOCOLS]
  const property = sheet.take('security.protocol')
  if (property) {
    const protocol = choice(property, PROTOCOLS)
    if (implied?.tls && !protocol.tls) throw badProperty(property, `has no TLS, but the brokers are ${scheme}://`)
    return protocol
  }
  if (implied) return implied
  // Other clients would connect in plaintext here, and leave the credentials and certificates unused.
  for (const orphan of sheet.left) {
    if (/.[._]security[._]protocol$/i.test(orphan.name)) {
      throw badProperty(orphan, 'has a prefix. Remove the prefixes, so that it reads security.protocol')
    }
    const needsProtocol = TLS_NAMES.test(orphan.name) || SASL_NAMES.test(orphan.name)
    if (needsProtocol && orphan.value !== '' && given.tls === undefined) {
      throw badProperty(orphan, `needs security.protocol. Set that to one of ${Object.keys(PROTOCOLS).join(', ')}`)
    }
  }
  const uses = (names: RegExp): boolean => sheet.left.some(({ name, value }) => names.test(name) && value !== '')
  return { tls: false, sasl: uses(SASL_NAMES) }
}

function refuseMisspelt(sheet: Sheet): void {
  for (const property of sheet.left) {
    const similar = PROTECTIVE_NAMES.filter((name) => Math.abs(name.length - property.name.length) <= 1)
    const meant = nearestName(property.name, similar)
    // The names of the key store and the passwords are near those of the trust store, and are no slips.
    if (meant !== undefined && !/^ssl\.(key|.*\.password$)/.test(property.name)) {
      throw badProperty(property, `is unknown. Did you mean ${meant}?`)
    }
  }
}
