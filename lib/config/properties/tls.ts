import { type ConnectionOptions, getCiphers, type SecureVersion } from 'node:tls'
import { readIdentity, readTrust } from './certificates.ts'
import { badProperty, choice, flag, type Sheet, unquoted } from './sheet.ts'
import type { Property } from './syntax.ts'

const VERSIONS: readonly SecureVersion[] = ['TLSv1.2', 'TLSv1.3']

/** The `tls` option for a file that asks for TLS. What would restrict trust and cannot be honoured is an error. */
export function readTls(sheet: Sheet): true | ConnectionOptions {
  const plugin = sheet.take('ssl.engine.factory.class', 'ssl.engine.location', 'ssl.engine.id')
  if (plugin)
    throw badProperty(plugin, 'names a TLS plug-in that Node cannot load. Pass { tls } as the second argument')
  const options: ConnectionOptions = {}
  readTrust(sheet, options)
  readIdentity(sheet, options)
  Object.assign(options, readChecks(sheet), readAlgorithms(sheet))
  sheet.setAsideAll(/^ssl\.protocol$/, 'The newest version that both sides have is used; see ssl.enabled.protocols.')
  return Object.keys(options).length > 0 ? options : true
}

/** Verification is turned off only by a line that says so. */
function readChecks(sheet: Sheet): ConnectionOptions {
  const options: ConnectionOptions = {}
  const hostName = sheet.takeEvenIfEmpty('ssl.endpoint.identification.algorithm')
  if (hostName && (unquoted(hostName) === '' || !choice(hostName, { https: true, none: false }))) {
    options.checkServerIdentity = () => undefined
  }
  const chain = sheet.take('enable.ssl.certificate.verification')
  if (chain && !flag(chain)) options.rejectUnauthorized = false
  return options
}

function readAlgorithms(sheet: Sheet): ConnectionOptions {
  const options: ConnectionOptions = {}
  const protocols = sheet.take('ssl.enabled.protocols')
  if (protocols) {
    const enabled = VERSIONS.filter((version) => listOf(protocols).includes(version))
    if (enabled.length === 0) throw badProperty(protocols, `must include ${VERSIONS.join(' or ')}`)
    options.minVersion = enabled[0]
    options.maxVersion = enabled.at(-1)
  }
  const suites = sheet.take('ssl.cipher.suites')
  if (suites) {
    options.ciphers = readCiphers(suites)
    // Java then leaves TLS 1.3 out, where OpenSSL would speak it with suites that are not on the list.
    if (suites.value.includes('_WITH_') && !options.ciphers.includes('TLS_')) options.maxVersion = 'TLSv1.2'
  }
  const curves = sheet.take('ssl.curves.list')
  if (curves) options.ecdhCurve = unquoted(curves)
  const signatures = sheet.take('ssl.sigalgs.list')
  if (signatures) options.sigalgs = unquoted(signatures)
  return options
}

/** librdkafka's list is already OpenSSL's. Java's has IANA's names, which differ below TLS 1.3. */
function readCiphers(property: Property): string {
  if (!property.value.includes('_WITH_')) return listOf(property).join(':')
  const known = getCiphers()
  const ciphers = listOf(property)
    .map((name) => (name.includes('_WITH_') ? openSslName(name) : name))
    .filter((name) => known.includes(name.toLowerCase()))
  if (ciphers.length === 0) throw badProperty(property, 'names no cipher suite that Node has')
  return ciphers.join(':')
}

function openSslName(ianaName: string): string {
  return ianaName
    .replace(/^TLS_(RSA_)?|WITH_|_CBC/g, '')
    .replace(/AES_(\d+)/, 'AES$1')
    .replace('POLY1305_SHA256', 'POLY1305')
    .replaceAll('_', '-')
}

function listOf(property: Property): string[] {
  return unquoted(property).split(/[\s,]+/)
}
