// An interpreter of Kafka's own message definitions, as the kafka-clients jar has them. It shares no code with the
// product, so where the two agree on bytes, the product agrees with Kafka.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { inflateRawSync } from 'node:zlib'
import fc from 'fast-check'
import { kafkaJars } from './kafka/index.ts'

interface Field {
  name: string
  type: string
  versions: string
  nullableVersions?: string
  flexibleVersions?: string
  tag?: number
  default?: string | number | boolean
  fields?: Field[]
}

/** One request, response or header. */
export interface Definition {
  apiKey: number
  validVersions: string
  flexibleVersions: string
  fields: Field[]
  commonStructs?: { name: string; fields: Field[] }[]
}

/** A struct's values under Kafka's field names. An int64 is a bigint, and a uuid is 32 hex digits. */
// biome-ignore lint/suspicious/noExplicitAny: the shape comes from the definitions, at run time
export type Struct = Record<string, any>

export const NO_UUID = '0'.repeat(32)
const RELEASE = '4.4.0'
const INT_BYTES: Record<string, number> = { int8: 1, int16: 2, int32: 4, int64: 8 }

/** Gives a function from a name such as `ProduceRequest` to its definition. */
export async function loadDefinitions(): Promise<(name: string) => Definition> {
  const jar = readFileSync(join(await kafkaJars(RELEASE), `kafka-clients-${RELEASE}.jar`))
  return (name) => JSON.parse(unzip(jar, `common/message/${name}.json`).replace(/^\s*\/\/.*$/gm, ''))
}

function unzip(zip: Buffer, path: string): string {
  // The last mention of a path is in the central directory, 46 bytes into its entry.
  const entry = zip.lastIndexOf(path) - 46
  if (entry < 0 || zip.readUInt32LE(entry) !== 0x02014b50) throw new Error(`The jar has no ${path}`)
  const header = zip.readUInt32LE(entry + 42)
  const start = header + 30 + zip.readUInt16LE(header + 26) + zip.readUInt16LE(header + 28)
  return inflateRawSync(zip.subarray(start, start + zip.readUInt32LE(entry + 20))).toString()
}

/** Whether a range such as `3+`, `0-12`, `4` or `none` holds the version. */
export function within(range: string | undefined, version: number): boolean {
  if (range === undefined || range === 'none') return false
  const [low, high = low] = range.replace('+', '-Infinity').split('-').map(Number)
  return version >= low && version <= high
}

function fieldsOf(definition: Definition, field: Field): Field[] | undefined {
  return field.fields ?? definition.commonStructs?.find(({ name }) => name === field.type.replace('[]', ''))?.fields
}

function defaultOf(definition: Definition, field: Field): unknown {
  if (field.default === 'null' || field.type === 'records') return null
  if (field.type.startsWith('[]')) return []
  if (field.type === 'int64') return BigInt(field.default ?? 0)
  if (field.type in INT_BYTES) return Number(field.default ?? 0)
  if (field.type === 'bool') return String(field.default) === 'true'
  if (field.type === 'uuid') return NO_UUID
  const fields = fieldsOf(definition, field)
  if (fields) return Object.fromEntries(fields.map((inner) => [inner.name, defaultOf(definition, inner)]))
  return field.default ?? ''
}

/** Any message of one version. Fields that the version lacks hold their defaults. */
export function arbitraryMessage(definition: Definition, version: number): fc.Arbitrary<Struct> {
  const struct = (fields: Field[]): fc.Arbitrary<Struct> =>
    fc.record(Object.fromEntries(fields.map((field) => [field.name, member(field)])), { noNullPrototype: true })

  function member(field: Field): fc.Arbitrary<unknown> {
    const absent = fc.constant(defaultOf(definition, field))
    if (!within(field.versions, version)) return absent
    const element = value(field, field.type.replace('[]', ''))
    const present = field.type.startsWith('[]') ? fc.array(element, { maxLength: 3 }) : element
    if (field.tag !== undefined) return fc.oneof(absent, present)
    return within(field.nullableVersions, version) ? fc.option(present) : present
  }

  function value(field: Field, type: string): fc.Arbitrary<unknown> {
    if (type in INT_BYTES) {
      const limit = 1n << BigInt(INT_BYTES[type] * 8 - 1)
      const integer = fc.oneof(fc.bigInt(-limit, limit - 1n), fc.bigInt(-1n, 2n))
      return type === 'int64' ? integer : integer.map(Number)
    }
    if (type === 'bool') return fc.boolean()
    if (type === 'string') return fc.string({ unit: 'binary', maxLength: 50, size: 'max' })
    if (type === 'uuid') return fc.oneof(fc.constant(NO_UUID), fc.stringMatching(/^[0-9a-f]{32}$/))
    if (type === 'bytes' || type === 'records') {
      return fc.tuple(fc.nat(5000), fc.nat(255)).map(([length, seed]) => Buffer.alloc(length, `${seed}ab`))
    }
    return struct(fieldsOf(definition, field) ?? [])
  }

  return struct(definition.fields)
}

/** The bytes of a message. With `unknownTags`, every struct that can also has tagged fields from the future. */
export function encodeMessage(definition: Definition, version: number, message: Struct, unknownTags = false): Buffer {
  const flexible = within(definition.flexibleVersions, version)

  function struct(fields: Field[], values: Struct): Buffer {
    const parts: Buffer[] = []
    const tagged: [number, Buffer][] = []
    for (const field of fields.filter(({ versions }) => within(versions, version))) {
      const absent = defaultOf(definition, field)
      const bytes = value(field, field.type, field.name in values ? values[field.name] : absent)
      if (field.tag === undefined) parts.push(bytes)
      else if (!bytes.equals(value(field, field.type, absent))) tagged.push([field.tag, bytes])
    }
    if (!flexible) return Buffer.concat(parts)
    if (unknownTags) tagged.push([77, Buffer.alloc(0)], [300, Buffer.alloc(130, 0xff)])
    const section = tagged.flatMap(([tag, bytes]) => [uvarint(tag), uvarint(bytes.length), bytes])
    return Buffer.concat([...parts, uvarint(tagged.length), ...section])
  }

  function value(field: Field, type: string, given: Struct[string]): Buffer {
    const compact = field.flexibleVersions ? within(field.flexibleVersions, version) : flexible
    const length = (count: number) => (compact ? uvarint(count + 1) : integer(count, type === 'string' ? 2 : 4))
    const isNullableStruct =
      field.type === type && !type.startsWith('[]') && field.fields && within(field.nullableVersions, version)
    if (isNullableStruct)
      return given === null ? Buffer.of(0xff) : Buffer.concat([Buffer.of(1), struct(field.fields, given)])
    if (given === null) {
      if (!within(field.nullableVersions, version)) throw new Error(`${field.name} cannot be null in v${version}`)
      return length(-1)
    }
    if (type.startsWith('[]')) {
      return Buffer.concat([length(given.length), ...given.map((item: unknown) => value(field, type.slice(2), item))])
    }
    if (type in INT_BYTES) return integer(given, INT_BYTES[type])
    if (type === 'bool') return Buffer.of(Number(given))
    if (type === 'uuid') return Buffer.from(given, 'hex')
    const fields = fieldsOf(definition, field)
    return fields ? struct(fields, given) : Buffer.concat([length(Buffer.byteLength(given)), Buffer.from(given)])
  }

  return struct(definition.fields, message)
}

function integer(value: number | bigint, bytes: number): Buffer {
  const hex = BigInt.asUintN(bytes * 8, BigInt(value)).toString(16)
  return Buffer.from(hex.padStart(bytes * 2, '0'), 'hex')
}

function uvarint(value: number): Buffer {
  return value < 128
    ? Buffer.of(value)
    : Buffer.concat([Buffer.of(128 + (value % 128)), uvarint(Math.floor(value / 128))])
}
