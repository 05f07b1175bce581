/** A private key with its certificate chain, leaf first. All bytes are DER. */
export interface KeyEntry {
  readonly chain: readonly Buffer[]
  /** The key as PKCS#8, or `null` if this is not its password. */
  unlock(password: string): Buffer | null
}

/** The entries of a JKS or PKCS#12 file, as Java's `KeyStore` sees them. */
export interface Store {
  readonly trusted: readonly Buffer[]
  readonly keys: readonly KeyEntry[]
  /** Certificates that are neither marked as trusted nor in a key's chain. Java does not see them. */
  readonly unmarkedCount: number
}

/** Why a store cannot be used. The message goes on from "a store that …", and holds no secret. */
export class StoreFault extends Error {}

export function wrongPassword(): StoreFault {
  return new StoreFault('does not match its password: that is wrong or missing, or the file is damaged')
}
