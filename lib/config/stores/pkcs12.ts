// RFC 7292. node-forge does the ASN.1 and the ciphers. Its own walk of the file will not do: it drops the attribute by
// which Java tells a trusted certificate, and it cannot open a key that has its own password.
import { createHash, createHmac, createPrivateKey, getHashes, pbkdf2Sync, X509Certificate } from 'node:crypto'
import { type Asn1, type Digest, forge } from './forge.cjs'
import { type KeyEntry, type Store, StoreFault, wrongPassword } from './store.ts'

const JAVA_TRUSTED_USAGE = '2.16.840.1.113894.746875.1.1'
const PBMAC1 = '1.2.840.113549.1.5.14'
const HMAC_WITH_SHA224 = '\x2a\x86\x48\x86\xf7\x0d\x02\x08'
const MAC_KEY_PURPOSE = 3
/** Java's own limit. */
const MAX_ITERATIONS = 5_000_000

interface Bag {
  readonly kind: string
  readonly value: Asn1
  readonly keyId: string | undefined
  readonly isTrusted: boolean
}

/** The empty password has two encodings, and `null` stands for the one with no terminator. */
type Password = string | null

/** As in Java, the file's MAC is checked only given a password. */
export function readPkcs12(bytes: Buffer, given: string | undefined): Store {
  const [, authenticatedSafe, macData] = itemsOf(parse(bytes.toString('latin1')))
  const content = bytesOf(itemsOf(authenticatedSafe)[1])
  const candidates = given ? [given] : ['', null]
  const matching = candidates.filter((each) => macData === undefined || matchesMac(macData, content, each))
  if (matching.length === 0 && given !== undefined) throw wrongPassword()
  const [password = ''] = matching
  const bags = itemsOf(parse(content)).flatMap((safe) => bagsOf(safe, password))

  const certificates = bags
    .filter(({ kind }) => kind === 'certBag')
    .map((bag) => ({ ...bag, x509: new X509Certificate(Buffer.from(bytesOf(itemsOf(bag.value)[1]), 'latin1')) }))
  const all = certificates.map(({ x509 }) => x509)
  const keys = bags
    .filter(({ kind }) => kind === 'keyBag' || kind === 'pkcs8ShroudedKeyBag')
    .flatMap((bag): KeyEntry[] => {
      const leaf = certificates.find(({ keyId }) => keyId === bag.keyId) ?? certificates.find((each) => !each.isTrusted)
      if (leaf === undefined) return []
      return [{ chain: chainOf(leaf.x509, all), unlock: (keyPassword) => unlock(bag, keyPassword || password) }]
    })
  const trusted = certificates.filter(({ isTrusted }) => isTrusted).map(({ x509 }) => x509.raw)
  const seen = new Set([...trusted, ...keys.flatMap(({ chain }) => chain)].map((der) => der.toString('base64')))
  return { trusted, keys, unmarkedCount: all.filter(({ raw }) => !seen.has(raw.toString('base64'))).length }
}

function matchesMac(macData: Asn1, content: string, password: Password): boolean {
  const [digestInfo, salt, iterations] = itemsOf(macData)
  const [algorithm, expected] = itemsOf(digestInfo)
  const [id, parameters] = itemsOf(algorithm)
  let digest = nameOf(id)
  let key: Buffer
  if (digest === PBMAC1) {
    // RFC 9579.
    const [derivation, scheme] = itemsOf(parameters)
    const [keySalt, count, length, prf] = itemsOf(itemsOf(derivation)[1])
    const hashOf = (hmac: Asn1): string => nameOf(itemsOf(hmac)[0]).replace('hmacWith', '').toLowerCase()
    const keyBytes = Math.min(countOf(length), 64)
    key = pbkdf2Sync(password ?? '', Buffer.from(bytesOf(keySalt), 'latin1'), countOf(count), keyBytes, hashOf(prf))
    digest = hashOf(scheme)
  } else {
    const hash = forge.md.algorithms[digest]?.create() ?? nodeDigest(digest)
    const saltBytes = forge.util.createBuffer(bytesOf(salt))
    const count = iterations ? countOf(iterations) : 1
    const derived = forge.pbe.generatePkcs12Key(password, saltBytes, MAC_KEY_PURPOSE, count, hash.digestLength, hash)
    key = Buffer.from(derived.getBytes(), 'latin1')
  }
  return createHmac(digest, key).update(content, 'latin1').digest().toString('latin1') === bytesOf(expected)
}

/** For those that node-forge lacks, in the shape that it wants. */
function nodeDigest(name: string): Digest {
  if (!getHashes().includes(name)) throw unknownAlgorithm(name)
  let hash = createHash(name)
  const digest = {
    digestLength: createHash(name).digest().length,
    blockLength: /^sha(384|512)/.test(name) ? 128 : 64,
    start() {
      hash = createHash(name)
    },
    update: (bytes: string) => void hash.update(bytes, 'latin1'),
    digest: () => forge.util.createBuffer(hash.digest().toString('latin1')),
  }
  return digest
}

function bagsOf(safe: Asn1, password: Password): Bag[] {
  const [type, content] = itemsOf(safe)
  let bags: Asn1 | null
  if (nameOf(type) === 'data') bags = parse(bytesOf(content))
  else {
    const [, algorithm, encrypted] = itemsOf(itemsOf(itemsOf(content)[0])[1])
    bags = decrypt(algorithm, encrypted, password)
  }
  if (bags === null) throw wrongPassword()
  return itemsOf(bags).map((bag) => {
    const [kind, value, attributeSet] = itemsOf(bag)
    const attributes = (attributeSet ? itemsOf(attributeSet) : []).map(itemsOf)
    const attribute = (name: string): Asn1 | undefined => attributes.find(([id]) => nameOf(id) === name)?.[1]
    const keyId = attribute('localKeyId')
    const isTrusted = attribute(JAVA_TRUSTED_USAGE) !== undefined
    return { kind: nameOf(kind), value: itemsOf(value)[0], keyId: keyId && bytesOf(keyId), isTrusted }
  })
}

function unlock({ kind, value }: Bag, password: Password): Buffer | null {
  const [algorithm, encrypted] = itemsOf(value)
  const info = kind === 'keyBag' ? value : decrypt(algorithm, encrypted, password)
  if (info === null) return null
  const key = Buffer.from(forge.asn1.toDer(info).getBytes(), 'latin1')
  // What a wrong password leaves can pass for ASN.1.
  try {
    createPrivateKey({ key, format: 'der', type: 'pkcs8' })
    return key
  } catch {
    return null
  }
}

/** `null` for a wrong password. */
function decrypt(algorithm: Asn1, encrypted: Asn1, password: Password): Asn1 | null {
  const [id, parameters] = itemsOf(algorithm)
  // PBES2 takes the password in UTF-8, and the older schemes in UTF-16.
  const secret = nameOf(id) === 'pkcs5PBES2' ? Buffer.from(password ?? '').toString('latin1') : password
  // node-forge would take it for SHA-512, and the password would seem wrong.
  if (bytesOf(parameters).includes(HMAC_WITH_SHA224)) throw unknownAlgorithm('hmacWithSHA224')
  let cipher: ReturnType<typeof forge.pbe.getCipher>
  try {
    cipher = forge.pbe.getCipher(forge.asn1.derToOid(bytesOf(id)), parameters, secret)
  } catch (error) {
    const { oid } = error as { oid?: string }
    throw oid === undefined ? error : unknownAlgorithm(forge.oids[oid] ?? oid)
  }
  cipher.update(forge.util.createBuffer(bytesOf(encrypted)))
  try {
    return cipher.finish() ? parse(cipher.output.getBytes()) : null
  } catch {
    return null
  }
}

function chainOf(leaf: X509Certificate, all: readonly X509Certificate[]): Buffer[] {
  const chain = new Set([leaf])
  // The loop sees what is added.
  for (const link of chain) {
    const named = link.subject === link.issuer ? [] : all.filter(({ subject }) => subject === link.issuer)
    // An authority keeps its name when it takes a new key.
    const next = named.length > 1 ? (named.find(({ publicKey }) => link.verify(publicKey)) ?? named[0]) : named[0]
    if (next !== undefined) chain.add(next)
  }
  return Array.from(chain, ({ raw }) => raw)
}

function unknownAlgorithm(name: string): StoreFault {
  return new StoreFault(`uses the algorithm ${name}. Export it again with the defaults of keytool or OpenSSL`)
}

function parse(bytes: string): Asn1 {
  return forge.asn1.fromDer(bytes, { parseAllBytes: false, decodeBitStrings: false })
}

function itemsOf({ value }: Asn1): readonly Asn1[] {
  if (typeof value === 'string') throw new TypeError('expected a constructed value')
  return value
}

/** Goes through explicit tags, and joins the pieces that BER may cut a string into. */
function bytesOf({ value }: Asn1): string {
  return typeof value === 'string' ? value : value.map(bytesOf).join('')
}

/** An object identifier's name, or its numbers if it has none here. */
function nameOf(node: Asn1): string {
  const oid = forge.asn1.derToOid(bytesOf(node))
  return oid === PBMAC1 || oid === JAVA_TRUSTED_USAGE ? oid : (forge.oids[oid] ?? oid)
}

function countOf(node: Asn1): number {
  const count = forge.asn1.derToInteger(bytesOf(node))
  if (count <= MAX_ITERATIONS) return count
  throw new StoreFault(`asks for more than ${MAX_ITERATIONS} iterations`)
}
