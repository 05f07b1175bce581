import { isUtf8 } from 'node:buffer'
import { invalidConfig } from '../../api/errors.ts'
import { markedEncoding } from '../byte-order-mark.ts'

/** One `name=value` of a properties file. */
export interface Property {
  readonly name: string
  readonly value: string
  /** Where it starts, from 1. */
  readonly line: number
  /** Where it was given, if not in the one text. `line` then only gives the order. */
  readonly origin?: string
}

export const MAX_TEXT_BYTES = 1024 * 1024
/** librdkafka's files have no escapes, and these are where a backslash turns up: Windows paths and secrets. */
const MAY_BE_UNESCAPED = /\.location$|^sasl\.(username|password|oauthbearer\.client\.secret)$/
/** The escapes that Java writes into a path or a password. */
const WRITTEN_BY_JAVA = /\\(u[0-9a-fA-F]{4}|[\\=:#! ])/g
const CONTROL_ESCAPES: Record<string, string> = { t: '\t', n: '\n', r: '\r', f: '\f' }

/** The properties in order, by the rules of `java.util.Properties`. Values are trimmed, as Kafka's clients trim them. */
export function parseProperties(source: string | Uint8Array): Property[] {
  const lines = decode(source).split(/\r\n|\r|\n/)
  const properties: Property[] = []
  for (let index = 0; index < lines.length; index++) {
    const line = index + 1
    // Trimming also removes a byte order mark, and the no-break spaces that web pages indent with.
    let part = lines[index].trimStart()
    if (part === '' || /^([#!;]|\/\/|\[[\w .-]+\]\s*(#.*)?$)/.test(part)) continue
    let text = ''
    for (; isContinued(part); part = lines[++index]?.trimStart() ?? '') text += part.trimEnd().slice(0, -1)
    text += part
    const nameEnd = findNameEnd(text)
    const name = unescaped(text.slice(0, nameEnd), line)
    const raw = text.slice(nameEnd).replace(/^\s*[=:]?/, '')
    const isLiteral = MAY_BE_UNESCAPED.test(name) && raw.replace(WRITTEN_BY_JAVA, '').includes('\\')
    if (text !== '') properties.push({ name, value: (isLiteral ? raw : unescaped(raw, line)).trim(), line })
  }
  return properties
}

function decode(source: string | Uint8Array): string {
  if (typeof source !== 'string' && !ArrayBuffer.isView(source)) {
    throw invalidConfig(
      'optionsFromProperties needs the text of a properties file, as a string or as bytes, or an object.',
    )
  }
  if (source.length > MAX_TEXT_BYTES) throw invalidConfig('The properties are over 1 MiB. Is this the right file?')
  const text = typeof source === 'string' ? source : decodeBytes(Buffer.from(source))
  if (!text.includes('\0')) return text
  throw invalidConfig('The properties hold NUL characters, so the file is binary or UTF-16. Save it as UTF-8.')
}

function decodeBytes(bytes: Buffer): string {
  const marked = markedEncoding(bytes)
  // What is not UTF-8 is in Java's own encoding for these files.
  return marked !== undefined || isUtf8(bytes) ? new TextDecoder(marked).decode(bytes) : bytes.toString('latin1')
}

/** A line goes on if it ends in an odd number of backslashes. Spaces after one are an accident of pasting. */
function isContinued(line: string): boolean {
  const text = line.trimEnd()
  let backslashes = 0
  while (text[text.length - 1 - backslashes] === '\\') backslashes++
  return backslashes % 2 === 1
}

function findNameEnd(text: string): number {
  let at = 0
  while (at < text.length && !/[\s=:]/.test(text[at])) at += text[at] === '\\' ? 2 : 1
  return at
}

function unescaped(text: string, line: number): string {
  return text.replace(/\\(u[0-9a-fA-F]{4}|.)/gs, (_, code: string) => {
    if (code === 'u') {
      throw invalidConfig(`Line ${line} of the properties has \\u without four hex digits. Write a backslash as \\\\.`)
    }
    return code.length > 1 ? String.fromCharCode(Number.parseInt(code.slice(1), 16)) : (CONTROL_ESCAPES[code] ?? code)
  })
}
