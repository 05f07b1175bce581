import { invalidConfig } from '../api/errors.ts'
import { isFields, kindOf, type OptionReader } from '../config/option-reader.ts'
import { type Definitions, define, layoutOf, withoutDefinitions } from './avro-schema.ts'
import { type Format, misfit, readJsonSchemaOption } from './format.ts'
import type { PinnedReference, SubjectOptions, Subjects } from './subjects.ts'

/** The parts of an `avsc` type that Millrace uses, by shape, so that its types need no other package. */
export interface AvroType {
  /** The full name, if the type has one. */
  readonly name: string | undefined
  /** Writes a value at a position. It gives the end, or a negative number if that many bytes are missing. */
  encode(value: unknown, buffer: Buffer, position?: number): number
  /** Tells the hook of each part of a value that does not fit. */
  isValid(value: unknown, options?: { errorHook(path: string[], value: unknown, type: unknown): void }): boolean
  /** The schema, with its defaults. */
  toJSON(): unknown
}

/** The options of `registry.avro`. */
export interface AvroOptions extends SubjectOptions {
  /** From `avsc.Type.forSchema`. It encodes the values. */
  type: AvroType
  /**
   * The schema that `type` was made from, as JSON text or parsed, to be registered as it is. The default is what avsc
   * remembers of it, which lacks custom properties, and any logical type that avsc was given no class for.
   */
  schema?: unknown
}

/** Values are encoded one after another in a slab that is never written twice, as in Node's own pool of buffers. */
const SLAB_BYTES = 64 * 1024
const MAX_REFERENCES = 1000

export function avroFormat(read: OptionReader): Format {
  const type = read.raw('type') as AvroType | undefined
  if (typeof type?.encode !== 'function' || typeof type.isValid !== 'function') {
    return read.refuse('type', 'an avsc type', ' Make one with avsc.Type.forSchema(schema).')
  }
  const given = readJsonSchemaOption(read)
  return {
    recordName: type.name,
    async describe(subjects, references) {
      const definitions = await fetchDefinitions(subjects, references)
      const schema = given ?? withoutDefinitions(type.toJSON(), new Set(definitions.keys()))
      checkLayout(layoutOf(type.toJSON(), new Map()), layoutOf(schema, definitions))
      return { schema: JSON.stringify(schema), references }
    },
    encoder: (header, subject) => avroEncoder(type, header, subject),
  }
}

/** The types that the references define, and those that theirs do. */
async function fetchDefinitions(subjects: Subjects, references: readonly PinnedReference[]): Promise<Definitions> {
  const definitions: Definitions = new Map()
  const keyed = (each: PinnedReference) => [`${each.version} ${each.subject}`, each] as const
  const wanted = new Map(references.map(keyed))
  for (const reference of wanted.values()) {
    if (wanted.size > MAX_REFERENCES) throw invalidConfig(`The schema has over ${MAX_REFERENCES} references in all.`)
    const { schema, references: further } = await subjects.get(reference)
    for (const each of further) wanted.set(...keyed(each))
    try {
      define(definitions, JSON.parse(schema))
    } catch {
      throw invalidConfig(`The reference ${reference.name} leads to ${reference.subject}, which is not an Avro schema.`)
    }
  }
  return definitions
}

/** Avro's bytes carry no tags, so a consumer would misread every record under a schema that the type does not follow. */
function checkLayout(written: readonly string[], registered: readonly string[]): void {
  const at = written.findIndex((line, index) => line !== registered[index])
  if (at === -1) return
  throw invalidConfig(
    `The avsc type writes ${written[at]}, but the schema with its references has ${registered[at] ?? 'nothing'}. ` +
      'Make the type from the same schemas, at the same versions.',
  )
}

function avroEncoder(type: AvroType, header: Buffer, subject: string): (value: unknown) => Uint8Array {
  let slab = Buffer.alloc(0)
  let usedBytes = 0
  return (value) => {
    let buffer = slab
    let start = usedBytes
    // A getter on the value may call this serializer. That call must find the slab full.
    usedBytes = slab.length
    let end: number
    try {
      end = type.encode(value, buffer, start + header.length)
      while (end < 0) {
        buffer = Buffer.allocUnsafeSlow(Math.max(SLAB_BYTES, buffer.length - start - end))
        start = 0
        end = type.encode(value, buffer, header.length)
      }
    } catch (thrown) {
      // avsc's own message quotes the value and does not name the field.
      throw findMisfit(type, value, subject) ?? thrown
    }
    for (let index = 0; index < header.length; index++) buffer[start + index] = header[index]
    if (buffer.length === SLAB_BYTES) {
      slab = buffer
      usedBytes = end
    }
    return buffer.subarray(start, end)
  }
}

function findMisfit(type: AvroType, value: unknown, subject: string): Error | undefined {
  let first: Error | undefined
  type.isValid(value, {
    errorHook(path, found, expected) {
      const wanted = describeType((expected as AvroType).toJSON())
      const problem =
        found === undefined ? `is missing, and must be ${wanted}` : `must be ${wanted}, and is ${kindOf(found)}`
      first ??= misfit(subject, path, problem)
    },
  })
  return first
}

function describeType(schema: unknown): string {
  if (Array.isArray(schema)) return schema.map(describeType).join(' or ')
  if (!isFields(schema)) return String(schema)
  if (Array.isArray(schema.symbols)) return `one of ${schema.symbols.slice(0, 20).join(', ')}`
  return String(schema.logicalType ?? schema.name ?? schema.type)
}
