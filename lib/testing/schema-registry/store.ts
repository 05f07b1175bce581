import { messageOf } from '../../api/errors.ts'
import type { Fields } from '../../config/option-reader.ts'
import { type AvroType, parseAvro, whyUnreadable } from './avro-compatibility.ts'
import { Refusal } from './refusal.ts'

export const COMPATIBILITY_LEVELS = [
  'NONE',
  'BACKWARD',
  'BACKWARD_TRANSITIVE',
  'FORWARD',
  'FORWARD_TRANSITIVE',
  'FULL',
  'FULL_TRANSITIVE',
]

/** One version of a subject, as the registry's API gives it. */
export interface RegisteredSchema {
  /** The subject's name. */
  readonly subject: string
  /** From 1. */
  readonly version: number
  /** The id that records carry. Equal schemas share one across subjects. */
  readonly id: number
  /** The format. */
  readonly schemaType: 'AVRO' | 'PROTOBUF' | 'JSON'
  /** As it was registered, but JSON has no spaces. */
  readonly schema: string
  /** The schemas that it uses. */
  readonly references: readonly { readonly name: string; readonly subject: string; readonly version: number }[]
}

type Content = Pick<RegisteredSchema, 'schemaType' | 'schema' | 'references'>

const keyOf = ({ schemaType, schema, references }: Content): string => JSON.stringify([schemaType, schema, references])

/** The subjects, their versions and their compatibility levels. */
export class SchemaStore {
  readonly #subjects = new Map<string, RegisteredSchema[]>()
  readonly #ids = new Map<string, number>()
  readonly #contents: Content[] = []
  /** By subject. The registry's own is under `undefined`. */
  readonly #levels = new Map<string | undefined, string>()

  constructor(level: string) {
    this.setLevel(undefined, level)
  }

  subjects(): string[] {
    return [...this.#subjects.keys()].sort()
  }

  versions(subject: string): readonly RegisteredSchema[] {
    const versions = this.#subjects.get(subject)
    if (versions === undefined) throw new Refusal(40401, `Subject '${subject}' not found.`)
    return versions
  }

  version(subject: string, version: string): RegisteredSchema {
    const isLatest = version === 'latest' || version === '-1'
    if (!isLatest && !/^[1-9]\d*$/.test(version)) throw new Refusal(42202, `'${version}' is not a valid version.`)
    const found = this.versions(subject).at(isLatest ? -1 : Number(version) - 1)
    if (found === undefined) throw new Refusal(40402, `Version ${version} not found.`)
    return found
  }

  byId(id: number): Content {
    const content = this.#contents[id - 1]
    if (content === undefined) throw new Refusal(40403, `Schema ${id} not found`)
    return content
  }

  find(subject: string, body: Fields): RegisteredSchema {
    const versions = this.versions(subject)
    const id = this.#ids.get(keyOf(this.#read(body)))
    const found = versions.find((each) => each.id === id)
    if (found === undefined) throw new Refusal(40403, 'Schema not found')
    return found
  }

  register(subject: string, body: Fields): RegisteredSchema {
    const content = this.#read(body)
    const key = keyOf(content)
    const versions = this.#subjects.get(subject) ?? []
    const id = this.#ids.get(key) ?? this.#contents.length + 1
    const existing = versions.find((each) => each.id === id)
    if (existing) return existing
    const reasons = this.incompatibilities(subject, body)
    if (reasons.length > 0) {
      const start = `Schema being registered is incompatible with an earlier schema for subject "${subject}"`
      throw new Refusal(409, `${start}, details: [${reasons.join(', ')}]`)
    }
    this.#ids.set(key, id)
    this.#contents[id - 1] = content
    versions.push({ subject, version: versions.length + 1, id, ...content })
    this.#subjects.set(subject, versions)
    return versions[versions.length - 1]
  }

  /** Only Avro's rules are known here. Any schema of the other formats may follow one of the same format. */
  incompatibilities(subject: string, body: Fields, only?: RegisteredSchema): string[] {
    const content = this.#read(body)
    const level = this.#levels.get(subject) ?? this.level(undefined)
    if (level === 'NONE') return []
    const versions = this.#subjects.get(subject) ?? []
    return (only ? [only] : level.endsWith('TRANSITIVE') ? versions : versions.slice(-1)).flatMap((earlier) => {
      if (earlier.schemaType !== content.schemaType) return [`version ${earlier.version} is ${earlier.schemaType}`]
      if (content.schemaType !== 'AVRO') return []
      const [added, old] = [this.#parseAvro(content), this.#parseAvro(earlier)]
      const backward = level.startsWith('FORWARD') ? undefined : whyUnreadable(added, old)
      const forward = level.startsWith('BACKWARD') ? undefined : whyUnreadable(old, added)
      return [backward, forward].filter((reason) => reason !== undefined)
    })
  }

  level(subject: string | undefined): string {
    const level = this.#levels.get(subject)
    if (level !== undefined) return level
    throw new Refusal(40408, `Subject '${subject}' does not have subject-level compatibility configured`)
  }

  setLevel(subject: string | undefined, level: unknown): void {
    if (!COMPATIBILITY_LEVELS.includes(level as string)) throw new Refusal(42203, 'Invalid compatibility level.')
    this.#levels.set(subject, level as string)
  }

  #read(body: Fields): Content {
    try {
      const { schema, schemaType = 'AVRO' } = body
      if (typeof schema !== 'string' || schema === '') throw new Error('Empty schema')
      if (schemaType !== 'AVRO' && schemaType !== 'JSON' && schemaType !== 'PROTOBUF') throw new Error('Unknown type')
      const references = ((body.references ?? []) as Content['references']).map(({ name, subject, version }) => {
        return { name, subject, version: this.version(subject, String(version)).version }
      })
      const text = schemaType === 'PROTOBUF' ? schema : JSON.stringify(JSON.parse(schema))
      const content: Content = { schemaType, schema: text, references }
      if (schemaType === 'AVRO') this.#parseAvro(content)
      return content
    } catch (error) {
      throw new Refusal(42201, `Invalid schema, details: ${messageOf(error)}`)
    }
  }

  #parseAvro(content: Content, named = new Map<string, AvroType>()): AvroType {
    for (const { name, subject, version } of content.references) {
      if (!named.has(name)) this.#parseAvro(this.version(subject, String(version)), named)
    }
    return parseAvro(JSON.parse(content.schema), named)
  }
}
