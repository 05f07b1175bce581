import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { messageOf, ProducerError } from '../../api/errors.ts'
import { pem } from '../pem.ts'
import { badProperty, unquoted } from './sheet.ts'
import type { Property } from './syntax.ts'

const MAX_FILE_BYTES = 4 * 1024 * 1024
const JAVA_MAGICS = ['feedfeed', 'cececece']

/** The property with its path made absolute, so that it names the same file after a `process.chdir`. */
export function anchored(property: Property): Property {
  return { ...property, value: resolve(unquoted(property)) }
}

/** The file that a `.location` names. A folder, as OpenSSL keeps authorities in, reads as its certificate files. */
export function readLocation(property: Property): Buffer {
  const path = unquoted(property)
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

/** Whether it is JKS, JCEKS or DER. Told by content, because a store's type is often left at a default that Java forgives. */
export function isBinaryStore(bytes: Buffer): boolean {
  return JAVA_MAGICS.includes(bytes.toString('hex', 0, 4)) || (bytes[0] === 0x30 && !bytes.includes('-----BEGIN'))
}
