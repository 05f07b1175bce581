// The Avro specification's rules of schema resolution. It shares no code with the serializers that it judges.
import { type Fields, isFields } from '../../config/option-reader.ts'

interface Field {
  readonly name: string
  readonly aliases: readonly string[]
  readonly hasDefault: boolean
  readonly type: AvroType
}

export interface AvroType {
  readonly kind: string
  /** For a named type: its name and aliases, without their namespaces. */
  readonly names: readonly string[]
  /** A union's branches, or the one type that an array or a map holds. */
  readonly inner: AvroType[]
  readonly fields: Field[]
  readonly source: Fields
}

const PRIMITIVES = ['null', 'boolean', 'int', 'long', 'float', 'double', 'bytes', 'string']
/** What a reader's type also reads. */
const PROMOTIONS: Readonly<Record<string, readonly string[]>> = {
  long: ['int'],
  float: ['int', 'long'],
  double: ['int', 'long', 'float'],
  bytes: ['string'],
  string: ['bytes'],
}

function listOf(schema: Fields, name: string, fallback?: unknown[]): unknown[] {
  const list = schema[name] ?? fallback
  if (Array.isArray(list)) return list
  throw new Error(`${String(schema.name)} has no ${name}`)
}

/** Adds its named types to `named`. Throws for a schema that is not Avro's, or that uses an undefined name. */
export function parseAvro(schema: unknown, named: Map<string, AvroType>, namespace = ''): AvroType {
  const make = (kind: string, inner: unknown[] = []): AvroType => {
    return { kind, names: [], inner: inner.map((each) => parseAvro(each, named, namespace)), fields: [], source: {} }
  }
  const qualify = (name: string, space: unknown) => (name.includes('.') || !space ? name : `${space}.${name}`)
  if (Array.isArray(schema)) return make('union', schema)
  if (!isFields(schema)) {
    const name = String(schema)
    const type = PRIMITIVES.includes(name) ? make(name) : (named.get(qualify(name, namespace)) ?? named.get(name))
    if (type === undefined) throw new Error(`Undefined name: ${name}`)
    return type
  }
  const kind = schema.type === 'error' ? 'record' : schema.type
  if (kind === 'array' || kind === 'map') return make(kind, [kind === 'array' ? schema.items : schema.values])
  if (kind !== 'record' && kind !== 'enum' && kind !== 'fixed') return parseAvro(kind, named, namespace)
  if (typeof schema.name !== 'string') throw new Error(`A ${kind} has no name`)
  const fullName = qualify(schema.name, schema.namespace ?? namespace)
  const names = [fullName, ...listOf(schema, 'aliases', [])].map((name) => String(name).replace(/.*\./, ''))
  const type = { ...make(kind), names, source: schema }
  named.set(fullName, type)
  if (kind === 'enum') listOf(schema, 'symbols')
  for (const field of kind === 'record' ? (listOf(schema, 'fields') as Fields[]) : []) {
    type.fields.push({
      name: String(field.name),
      aliases: listOf(field, 'aliases', []).map(String),
      hasDefault: 'default' in field,
      type: parseAvro(field.type, named, fullName.replace(/\.?[^.]*$/, '')),
    })
  }
  return type
}

/** Why `reader` cannot read all that `writer` writes, or `undefined` if it can. */
export function whyUnreadable(reader: AvroType, writer: AvroType): string | undefined {
  /** A pair that is being compared counts as readable, so that recursive types end. */
  const verdicts = new Map<AvroType, Map<AvroType, string | undefined>>()

  function compare(reader: AvroType, writer: AvroType, path: string): string | undefined {
    const known = verdicts.get(reader) ?? new Map()
    verdicts.set(reader, known)
    if (!known.has(writer)) known.set(writer, undefined).set(writer, judge(reader, writer, path))
    return known.get(writer)
  }

  function judge(reader: AvroType, writer: AvroType, path: string): string | undefined {
    const at = `at '${path || '/'}'`
    if (writer.kind === 'union') return writer.inner.map((branch) => compare(reader, branch, path)).find(Boolean)
    if (reader.kind === 'union') {
      const isRead = reader.inner.some((branch) => compare(branch, writer, path) === undefined)
      return isRead ? undefined : `MISSING_UNION_BRANCH ${at}: no branch reads ${writer.names[0] ?? writer.kind}`
    }
    if (reader.kind !== writer.kind) {
      if (PROMOTIONS[reader.kind]?.includes(writer.kind)) return undefined
      return `TYPE_MISMATCH ${at}: ${reader.kind} does not read ${writer.kind}`
    }
    if (reader.names.length > 0 && !reader.names.includes(writer.names[0])) return `NAME_MISMATCH ${at}`
    if (reader.kind === 'fixed' && reader.source.size !== writer.source.size) return `FIXED_SIZE_MISMATCH ${at}`
    if (reader.kind === 'enum' && reader.source.default === undefined) {
      const symbols = listOf(reader.source, 'symbols')
      const missing = listOf(writer.source, 'symbols').filter((symbol) => !symbols.includes(symbol))
      if (missing.length > 0) return `MISSING_ENUM_SYMBOLS ${at}: ${missing.join(', ')}`
    }
    if (reader.inner.length > 0) return compare(reader.inner[0], writer.inner[0], path)
    return reader.fields.map((field) => judgeField(field, writer, `${path}/${field.name}`)).find(Boolean)
  }

  function judgeField(field: Field, writer: AvroType, path: string): string | undefined {
    const written = writer.fields.find(({ name }) => name === field.name || field.aliases.includes(name))
    if (written) return compare(field.type, written.type, path)
    return field.hasDefault ? undefined : `READER_FIELD_MISSING_DEFAULT_VALUE at '${path}'`
  }

  return compare(reader, writer, '')
}
