import { type ConnectionOptions, getCiphers, type SecureVersion } from 'node:tls'
import { invalidConfig } from '../../api/errors.ts'
import { badProperty, choice, flag, type Sheet, unquoted } from './sheet.ts'
import { jksCertificates, pemBlocks, readLocation, storeFormat } from './stores.ts'
import type { Property } from './syntax.ts'

const VERSIONS: readonly SecureVersion[] = ['TLSv1.2', 'TLSv1.3']

/** The `tls` option for a file that asks for TLS. What would restrict trust and cannot be honoured is an error. */
export function readTls(sheet: Sheet): true | ConnectionOptions {
  const plugin = sheet.take('ssl.engine.factory.class', 'ssl.engine.location', 'ssl.engine.id')
  if (plugin)
    throw badProperty(plugin, 'names a TLS plug-in that Node cannot load. Pass { tls } as the second argument')
  const options = { ...readTrust(sheet), ...readIdentity(sheet), ...readChecks(sheet), ...readAlgorithms(sheet) }
  sheet.setAsideAll(/^ssl\.(trust|key)store\.type$/, "A store's format is told from its content.")
  sheet.setAsideAll(/^ssl\.protocol$/, 'The newest version that both sides have is used; see ssl.enabled.protocols.')
  return Object.keys(options).length > 0 ? options : true
}

/** The PEM text that a property holds or, for a `.location`, names. */
export function pemOf(property: Property, kind: Parameters<typeof pemBlocks>[2]): string[] {
  return pemBlocks(property, isLocation(property) ? readLocation(property).toString() : property.value, kind)
}

function isLocation({ name }: Property): boolean {
  return name.endsWith('.location')
}

function readTrust(sheet: Sheet): ConnectionOptions {
  const options: ConnectionOptions = {}
  const revoked = sheet.take('ssl.crl.location')
  if (revoked) options.crl = pemOf(revoked, 'CRL')
  const store = sheet.take('ssl.truststore.location', 'ssl.truststore.certificates', 'ssl.ca.location', 'ssl.ca.pem')
  if (store?.value === 'probe') sheet.setAside(store, "Node's own authorities are trusted.")
  else if (store) options.ca = pemBlocks(store, trustedText(sheet, store), 'CERTIFICATE').join('')
  return options
}

function trustedText(sheet: Sheet, store: Property): string {
  if (!isLocation(store)) return store.value
  const bytes = readLocation(store)
  const format = storeFormat(bytes)
  if (format === 'pem') return bytes.toString()
  if (format === 'jks') return jksCertificates(store, bytes, sheet.take('ssl.truststore.password')?.value)
  throw badProperty(
    store,
    'names a PKCS12 or DER file, and authorities must be PEM or JKS. Convert it with "keytool -list -rfc -keystore FILE > ca.pem" or "openssl x509 -inform der -in FILE -out ca.pem". If the brokers have public certificates, remove the line',
  )
}

function readIdentity(sheet: Sheet): ConnectionOptions {
  let cert = sheet.take('ssl.keystore.certificate.chain', 'ssl.certificate.location', 'ssl.certificate.pem')
  let key = sheet.take('ssl.keystore.key', 'ssl.key.location', 'ssl.key.pem')
  const store = cert || key ? undefined : sheet.take('ssl.keystore.location')
  if (store) {
    const bytes = readLocation(store)
    const format = storeFormat(bytes)
    if (format === 'der') return { pfx: bytes, ...passphrase(sheet.take('ssl.keystore.password')) }
    if (format === 'jks') {
      throw badProperty(
        store,
        'names a JKS file, and keys must be PEM or PKCS12. Convert it with "keytool -importkeystore -srckeystore FILE -destkeystore client.p12 -deststoretype pkcs12"',
      )
    }
    cert = key = store
  }
  if (!cert && !key) return {}
  if (!cert || !key) {
    throw invalidConfig(`The properties give a client ${cert ? 'certificate but no key' : 'key but no certificate'}.`)
  }
  return {
    cert: pemOf(cert, 'CERTIFICATE').join(''),
    key: pemOf(key, 'PRIVATE KEY')[0],
    ...passphrase(sheet.take('ssl.key.password')),
  }
}

function passphrase(property: Property | undefined): ConnectionOptions {
  return property ? { passphrase: property.value } : {}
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
  if (suites) options.ciphers = readCiphers(suites)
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
