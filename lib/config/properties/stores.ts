import { createHash } from 'node:crypto'
import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { messageOf, ProducerError } from '../../api/errors.ts'
import { badProperty, unquoted } from './sheet.ts'
import type { Property } from './syntax.ts'

const MAX_FILE_BYTES = 4 * 1024 * 1024
const JKS_MAGIC = 'feedfeed'
const JKS_DIGEST_BYTES = 20
const JKS_PRIVATE_KEY = 1

/** The file that a `.location` names. A folder, as OpenSSL keeps authorities in, reads as its certificate files. */
export function readLocation(property: Property): Buffer {
  const path = unquoted(property)
  if (path.includes('-----BEGIN')) throw badProperty(property, 'must be the path of a file, not its contents')
  function read(file: string): Buffer {
    const stats = statSync(file)
    if (stats.isFile() && stats.size <= MAX_FILE_BYTES) return readFileSync(file)
    throw badProperty(property, `names ${file}, which is not an ordinary file of at most 4 MiB`)
  }
  try {
    if (!statSync(path).isDirectory()) return read(path)
    const names = readdirSync(path).filter((name) => /\.(pem|crt|cer|\d+)$/.test(name))
    return Buffer.concat(names.map((name) => read(join(path, name))))
  } catch (error) {
    if (error instanceof ProducerError) throw error
    throw badProperty(property, `names a file that cannot be read (${messageOf(error)})`)
  }
}

/**
 * The PEM blocks whose label ends in `kind`, laid out afresh: continuation lines lose their line breaks, and OpenSSL
 * needs them. Throws if there is none, because Node would take that as "use the defaults".
 */
export function pemBlocks(property: Property, text: string, kind: 'CERTIFICATE' | 'PRIVATE KEY' | 'CRL'): string[] {
  const blocks = [...text.matchAll(/-----BEGIN ([A-Z0-9 ]+)-----((?:[^-]|-(?!-))*)-----END \1-----/g)]
    .filter(([, label]) => label.endsWith(kind))
    // A key in the old encrypted form has header lines, which must stay as they are.
    .map(([whole, label, body]) => (body.includes(':') ? `${whole}\n` : pem(label, body.replace(/\s/g, ''))))
  if (blocks.length > 0) return blocks
  throw badProperty(property, `holds no ${kind.toLowerCase()} in PEM form`)
}

function pem(label: string, base64: string): string {
  return `-----BEGIN ${label}-----\n${base64.replace(/.{1,64}/g, '$&\n')}-----END ${label}-----\n`
}

/** Told by content, because `ssl.truststore.type` is often left at a default that Java forgives. */
export function storeFormat(bytes: Buffer): 'pem' | 'jks' | 'der' {
  if (bytes.toString('hex', 0, 4) === JKS_MAGIC) return 'jks'
  return bytes[0] === 0x30 && bytes[1] >= 0x80 ? 'der' : 'pem'
}

/** The trusted certificates of a JKS file, as PEM. As in Java, a password, if given, must match the file's digest. */
export function jksCertificates(property: Property, bytes: Buffer, password: string | undefined): string {
  const content = bytes.subarray(0, -JKS_DIGEST_BYTES)
  if (password !== undefined) {
    const digest = createHash('sha1').update(Buffer.from(password, 'utf16le').swap16()).update('Mighty Aphrodite')
    if (!digest.update(content).digest().equals(bytes.subarray(-JKS_DIGEST_BYTES))) {
      throw badProperty(property, 'does not match ssl.truststore.password: that is wrong, or the file is damaged')
    }
  }
  let at = 8 // magic and version
  function take(length: number): Buffer {
    if (length > content.length - at) throw badProperty(property, 'names a JKS file that is cut short or damaged')
    at += length
    return content.subarray(at - length, at)
  }
  const uint32 = (): number => take(4).readUInt32BE()
  const text = (): Buffer => take(take(2).readUInt16BE())
  function certificate(): string {
    text() // its type
    return pem('CERTIFICATE', take(uint32()).toString('base64'))
  }

  let trusted = ''
  for (let entries = uint32(); entries > 0; entries--) {
    const kind = uint32()
    text() // alias
    take(8) // date
    if (kind === JKS_PRIVATE_KEY) {
      take(uint32())
      for (let chain = uint32(); chain > 0; chain--) certificate()
    } else trusted += certificate()
  }
  return trusted
}
