import { X509Certificate } from 'node:crypto'
import type { ConnectionOptions } from 'node:tls'
import { invalidConfig, messageOf } from '../../api/errors.ts'
import { type Identity, identitiesOfStore, trustOfStore } from '../stores/index.ts'
import { anchored, isBinaryStore, pemBlocks, readLocation } from './files.ts'
import { followFiles, type Read } from './rotation.ts'
import { badProperty, type Sheet } from './sheet.ts'
import type { Property } from './syntax.ts'

const CLIENT_AUTHENTICATION = '1.3.6.1.5.5.7.3.2'

/** The PEM text that a property holds or, for a `.location`, names. */
export function pemOf(
  property: Property,
  kind: Parameters<typeof pemBlocks>[2],
  read: Read<Property> = readLocation,
): string[] {
  return pemBlocks(property, isLocation(property) ? read(property).toString() : property.value, kind)
}

function isLocation({ name }: Property): boolean {
  return name.endsWith('.location')
}

function takeSource(sheet: Sheet, ...names: string[]): Property | undefined {
  const property = sheet.take(...names)
  return property && isLocation(property) && property.value !== 'probe' ? anchored(property) : property
}

function fromStore<Result>(property: Property, read: () => Result): Result {
  try {
    return read()
  } catch (error) {
    throw badProperty(property, `names a store that ${messageOf(error)}`)
  }
}

/** Adds the authorities and revocation lists to `options`. */
export function readTrust(sheet: Sheet, options: ConnectionOptions): void {
  const revoked = takeSource(sheet, 'ssl.crl.location')
  if (revoked) followFiles(options, ['crl'], readLocation, (read) => ({ crl: pemOf(revoked, 'CRL', read) }))
  const names = ['ssl.truststore.location', 'ssl.truststore.certificates', 'ssl.ca.location', 'ssl.ca.pem']
  const store = takeSource(sheet, ...names)
  if (store?.value === 'probe') sheet.setAside(store, "Node's own authorities are trusted.")
  if (!store || store.value === 'probe') return
  sheet.take('ssl.truststore.type') // told from the content
  const password = sheet.take('ssl.truststore.password')?.value
  followFiles(options, ['ca'], readLocation, (read) =>
    isLocation(store) && isBinaryStore(read(store))
      ? { ca: fromStore(store, () => trustOfStore(read(store), password)) }
      : { ca: pemOf(store, 'CERTIFICATE', read).join('') },
  )
  // To Java every entry is an anchor. To OpenSSL, and so to librdkafka's names, only a root is.
  if (store.name.startsWith('ssl.truststore.')) options.allowPartialTrustChain = true
}

/** Adds the client's certificate and key to `options`. */
export function readIdentity(sheet: Sheet, options: ConnectionOptions): void {
  const cert = takeSource(sheet, 'ssl.keystore.certificate.chain', 'ssl.certificate.location', 'ssl.certificate.pem')
  const key = takeSource(sheet, 'ssl.keystore.key', 'ssl.key.location', 'ssl.key.pem')
  const store = cert || key ? undefined : takeSource(sheet, 'ssl.keystore.location')
  if (!cert && !key && !store) return
  if (!store && !(cert && key)) {
    throw invalidConfig(`The properties give a client ${cert ? 'certificate but no key' : 'key but no certificate'}.`)
  }
  sheet.take('ssl.keystore.type') // told from the content
  const password = store && sheet.take('ssl.keystore.password')?.value
  const passphrase = sheet.take('ssl.key.password')?.value

  followFiles(options, ['cert', 'key'], readLocation, (read: Read<Property>) => {
    if (!store || !isBinaryStore(read(store))) {
      return {
        cert: pemOf((cert ?? store) as Property, 'CERTIFICATE', read).join(''),
        key: pemOf((key ?? store) as Property, 'PRIVATE KEY', read)[0],
        ...(passphrase !== undefined && { passphrase }),
      }
    }
    const identities = fromStore(store, () => identitiesOfStore(read(store), password, passphrase))
    // Java then connects with no client certificate, and files often name the trust store here too.
    if (identities.length === 0) return {}
    // Java goes by the authorities that the broker names, which Node does not show. They are usually the trusted ones.
    const suitable = identities.filter(suitsClient)
    return suitable.find((each) => identities.length > 1 && leadsTo(each, options.ca)) ?? suitable[0] ?? identities[0]
  })
}

function suitsClient({ cert }: Identity): boolean {
  const { validFrom, validTo, keyUsage } = new X509Certificate(cert)
  const isCurrent = Date.parse(validFrom) <= Date.now() && Date.now() < Date.parse(validTo)
  return isCurrent && (keyUsage?.includes(CLIENT_AUTHENTICATION) ?? true)
}

function leadsTo({ cert }: Identity, ca: ConnectionOptions['ca']): boolean {
  const parse = (text: string): X509Certificate[] =>
    (text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).map(
      (each) => new X509Certificate(each),
    )
  const authorities = parse(String(ca ?? ''))
  return parse(cert).some((link) => authorities.some(({ subject }) => subject === link.issuer))
}
