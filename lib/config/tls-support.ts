import { createPrivateKey, createPublicKey, X509Certificate } from 'node:crypto'
import type { ConnectionOptions } from 'node:tls'
import { invalidConfig } from '../api/errors.ts'

type Restriction = keyof ConnectionOptions

/** What each runtime accepts and then ignores, so that it would connect to a peer which the option rules out. */
const IGNORED: Readonly<Record<'Bun' | 'Deno', readonly Restriction[]>> = {
  Bun: ['crl', 'ciphers', 'ecdhCurve', 'sigalgs', 'secureOptions', 'minVersion', 'maxVersion', 'secureProtocol'],
  Deno: ['crl', 'ciphers', 'ecdhCurve', 'sigalgs', 'secureOptions'],
}

/** Both runtimes speak TLS 1.2 and 1.3 and no other, so these rule nothing out. */
function restricts(name: Restriction, value: unknown): boolean {
  if (name === 'minVersion') return value === 'TLSv1.3'
  if (name === 'maxVersion') return value !== undefined && value !== 'TLSv1.3'
  if (name === 'secureProtocol') return value !== undefined && !/^TLS_/.test(String(value))
  return Array.isArray(value) ? value.length > 0 : Boolean(value) && value !== 'auto'
}

/** Throws `INVALID_CONFIG` for a restriction that this runtime cannot honour. */
export function refuseIgnoredRestrictions(path: string, options: ConnectionOptions): void {
  const runtime = process.versions.bun ? 'Bun' : process.versions.deno ? 'Deno' : null
  const ignored = runtime && IGNORED[runtime].find((name) => restricts(name, options[name]))
  if (!ignored) return
  throw invalidConfig(
    `${runtime} ignores ${path}.${ignored}, and would accept a peer that it rules out. Run on Node, or remove that setting.`,
  )
}

/** The client's key without its passphrase, if there is just one. Throws unless it opens and belongs to the certificate. */
export function openKeyPair({ cert, key, passphrase }: ConnectionOptions): ConnectionOptions {
  if (!cert || !key || Array.isArray(cert) || Array.isArray(key)) return {}
  const opened = createPrivateKey({ key, passphrase })
  const publicKeys = [new X509Certificate(cert).publicKey, createPublicKey(opened)]
  const [certified, held] = publicKeys.map((each) => each.export({ type: 'spki', format: 'der' }))
  if (!certified.equals(held)) throw new Error("the private key is not the certificate's")
  return { key: opened.export({ type: 'pkcs8', format: 'pem' }), passphrase: undefined }
}
