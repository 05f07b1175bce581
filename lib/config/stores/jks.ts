import { createHash } from 'node:crypto'
import { type Asn1, forge } from './forge.cjs'
import { type KeyEntry, type Store, StoreFault, wrongPassword } from './store.ts'

const DIGEST_BYTES = 20
const PRIVATE_KEY = 1
const TRUSTED_CERTIFICATE = 2
const JKS_KEY_PROTECTION = '1.3.6.1.4.1.42.2.17.1.1'
const CONVERT = 'Convert it with "keytool -importkeystore -deststoretype pkcs12"'

/** Reads JKS, or JCEKS, which has the same layout. As in Java, the file's digest is checked only given a password. */
export function readJks(bytes: Buffer, password: string | undefined): Store {
  const content = bytes.subarray(0, -DIGEST_BYTES)
  if (password !== undefined) {
    const digest = sha1(utf16(password), Buffer.from('Mighty Aphrodite'), content)
    if (!digest.equals(bytes.subarray(-DIGEST_BYTES))) throw wrongPassword()
  }
  let at = 8 // magic and version
  function take(length: number): Buffer {
    if (length > content.length - at) throw new StoreFault('is cut short or damaged')
    at += length
    return content.subarray(at - length, at)
  }
  const uint32 = (): number => take(4).readUInt32BE()
  const text = (): Buffer => take(take(2).readUInt16BE())
  function certificate(): Buffer {
    text() // its type
    return take(uint32())
  }

  const trusted: Buffer[] = []
  const keys: KeyEntry[] = []
  for (let entries = uint32(); entries > 0; entries--) {
    const kind = uint32()
    text() // alias
    take(8) // date
    if (kind === TRUSTED_CERTIFICATE) trusted.push(certificate())
    else if (kind === PRIVATE_KEY) {
      const locked = take(uint32())
      const chain: Buffer[] = []
      for (let left = uint32(); left > 0; left--) chain.push(certificate())
      keys.push({ chain, unlock: (keyPassword) => unlock(locked, keyPassword) })
    } else throw new StoreFault(`holds a Java object. ${CONVERT}`)
  }
  return { trusted, keys, unmarkedCount: 0 }
}

/** Java's own protection: a salt, the key XORed with a chain of SHA-1 digests, and a digest of the plain key. */
function unlock(encryptedKeyInfo: Buffer, password: string): Buffer | null {
  const info = forge.asn1.fromDer(encryptedKeyInfo.toString('latin1'), { parseAllBytes: true, decodeBitStrings: false })
  const [algorithm, data] = info.value as Asn1[]
  if (forge.asn1.derToOid((algorithm.value as Asn1[])[0].value as string) !== JKS_KEY_PROTECTION) {
    throw new StoreFault(`has a key under JCEKS's own cipher. ${CONVERT}`)
  }
  const locked = Buffer.from(data.value as string, 'latin1')
  const secret = utf16(password)
  const key = locked.subarray(DIGEST_BYTES, -DIGEST_BYTES)
  let pad: Buffer = locked.subarray(0, DIGEST_BYTES)
  for (let at = 0; at < key.length; at++) {
    if (at % DIGEST_BYTES === 0) pad = sha1(secret, pad)
    key[at] ^= pad[at % DIGEST_BYTES]
  }
  return sha1(secret, key).equals(locked.subarray(-DIGEST_BYTES)) ? key : null
}

function utf16(password: string): Buffer {
  return Buffer.from(password, 'utf16le').swap16()
}

function sha1(...parts: Buffer[]): Buffer {
  return createHash('sha1').update(Buffer.concat(parts)).digest()
}
