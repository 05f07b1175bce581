import { invalidConfig, messageOf } from '../api/errors.ts'
import { loadOptionalPeer } from '../sasl/optional-peer.ts'

/** One security context. Messages are in base64. */
export interface GssClient {
  readonly contextComplete: boolean
  step(challenge: string): Promise<string | null>
  unwrap(message: string): Promise<string | null>
  wrap(message: string, options: object): Promise<string>
}

/** What is used of the `kerberos` package. */
export interface Binding {
  readonly GSS_MECH_OID_KRB5: number
  initializeClient(service: string, options: { mechOID: number; principal?: string }): Promise<GssClient>
}

/** Throws `INVALID_CONFIG` if the package is missing or was never compiled. */
export function loadBinding(): Binding {
  let binding: unknown
  try {
    binding = loadOptionalPeer('kerberos')
  } catch (error) {
    const [reason] = messageOf(error).split('\n')
    throw invalidConfig(`The kerberos package cannot be loaded (${reason}). Build it with "npm rebuild kerberos".`)
  }
  if (binding !== undefined) return binding as Binding
  throw invalidConfig('Kerberos needs the kerberos package. Install it with "npm install kerberos".')
}
