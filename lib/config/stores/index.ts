// JKS and PKCS#12 stores as the PEM text that every runtime's TLS takes. Each function throws an error whose message
// goes on from "a store that …".
import { X509Certificate } from 'node:crypto'
import { pem } from '../pem.ts'
import { readJks } from './jks.ts'
import { readPkcs12 } from './pkcs12.ts'
import { type Store, StoreFault } from './store.ts'

/** A client's certificate chain and private key. */
export interface Identity {
  cert: string
  key: string
}

/** What Java trusts in a store: its trusted certificates, and the first certificate of each key's chain. */
export function trustOfStore(bytes: Buffer, password: string | undefined): string {
  return withStore(bytes, password, ({ trusted, keys, unmarkedCount }) => {
    const anchors = [...trusted, ...keys.flatMap(({ chain }) => chain.slice(0, 1))]
    if (anchors.length > 0) return certificatesPem(anchors)
    // Node would take an empty list as "use the defaults".
    if (unmarkedCount === 0) throw new StoreFault('holds no certificate')
    throw new StoreFault(
      'has no certificate that is marked as trusted, so Java trusts none either. Name the PEM file instead, or make the store with "keytool -importcert" or "openssl pkcs12 -export -jdktrust anyExtendedKeyUsage"',
    )
  })
}

/** The store's keys with their chains, in the order of the file. No certificate of theirs becomes trusted. */
export function identitiesOfStore(bytes: Buffer, password: string | undefined, keyPassword?: string): Identity[] {
  return withStore(bytes, password, ({ keys }) => {
    const passwords = [...new Set([keyPassword, password ?? ''])].filter((each) => each !== undefined)
    const identities = keys.flatMap(({ chain, unlock }) => {
      const key = passwords.reduce<Buffer | null>((found, each) => found ?? unlock(each), null)
      return key ? [{ cert: certificatesPem(chain), key: pem('PRIVATE KEY', key.toString('base64')) }] : []
    })
    if (identities.length > 0 || keys.length === 0) return identities
    throw new StoreFault("has a key that its password does not open. Give the key's own in ssl.key.password")
  })
}

function withStore<Result>(bytes: Buffer, password: string | undefined, use: (store: Store) => Result): Result {
  try {
    return use(bytes[0] === 0x30 ? readPkcs12(bytes, password) : readJks(bytes, password))
  } catch (error) {
    if (error instanceof StoreFault) throw error
    // A parser's message could quote what it has decrypted.
    throw new StoreFault(
      'is damaged, or is neither JKS nor PKCS12. Convert a DER certificate with "openssl x509 -inform der -in FILE -out ca.pem"',
    )
  }
}

/** Each is parsed, because Node passes over a certificate that it cannot read. */
function certificatesPem(certificates: readonly Buffer[]): string {
  return certificates.map((der) => pem('CERTIFICATE', new X509Certificate(der).raw.toString('base64'))).join('')
}
