// Subjects and versions, as Confluent's REST API has them.
import { invalidConfig, ProducerError } from '../api/errors.ts'
import { type Fields, OptionReader } from '../config/option-reader.ts'
import { callRegistry } from './http.ts'
import type { RegistrySettings } from './options.ts'

/**
 * How a subject is named: `'topic'` gives `orders-value` or `orders-key`, `'record'` gives `shop.Order`, and
 * `'topic-record'` gives `orders-shop.Order`.
 */
export type SubjectNameStrategy = 'topic' | 'record' | 'topic-record'

/** A registered schema that another one uses. */
export interface SchemaReference {
  /** What the user calls it: an Avro type's full name, a Protobuf import's path, or a JSON Schema's `$ref`. */
  name: string
  /** Where it is registered. */
  subject: string
  /** Default `'latest'`. */
  version?: number | 'latest' | undefined
}

/** Where a schema is registered. */
export interface SubjectOptions {
  /** The topic that the subject is named after. */
  topic?: string | undefined
  /** Whether the schema is for the topic's keys. Default `false`. */
  isKey?: boolean | undefined
  /** Default `'topic'`. */
  subjectNameStrategy?: SubjectNameStrategy | undefined
  /** The subject itself, in place of `topic` and a strategy. */
  subject?: string | undefined
  /** The registered schemas that this one uses. */
  references?: readonly SchemaReference[] | undefined
  /** With `false`, the schema must be registered under the subject already. Default `true`. */
  register?: boolean | undefined
}

export const SUBJECT_OPTIONS = ['topic', 'isKey', 'subjectNameStrategy', 'subject', 'references', 'register']

/** A reference as the registry takes it. */
export interface PinnedReference {
  readonly name: string
  readonly subject: string
  readonly version: number
}

/** The body of a registration or a look-up. */
export interface Schema {
  /** Absent for Avro, which is the default and all that registries before 5.5 know. */
  readonly schemaType?: 'PROTOBUF' | 'JSON'
  readonly schema: string
  readonly references: readonly PinnedReference[]
}

export interface Version extends Schema {
  readonly version: number
}

/** `recordName` is the schema's own name, if it has one. */
export function readSubject(read: OptionReader, recordName: string | undefined): string {
  const isKey = read.boolean('isKey', false)
  const strategy = read.oneOf('subjectNameStrategy', 'topic', ['topic', 'record', 'topic-record'])
  const [subject, topic] = [read.string('subject', undefined, 1), read.string('topic', undefined, 1)]
  if (subject !== undefined) return subject
  if (topic === undefined && strategy !== 'record') throw invalidConfig("Give the schema's topic, or its subject.")
  if (strategy === 'topic') return `${topic}-${isKey ? 'key' : 'value'}`
  if (recordName !== undefined) return strategy === 'record' ? recordName : `${topic}-${recordName}`
  throw invalidConfig(
    `The strategy '${strategy}' needs a schema with a name: an Avro record, or a JSON Schema with a title. ` +
      'Name it, or give the subject.',
  )
}

export function readReferences(read: OptionReader): Required<SchemaReference>[] {
  const references = read.raw('references') ?? []
  if (!Array.isArray(references)) return read.refuse('references', 'an array')
  return references.map((reference, index) => {
    const field = new OptionReader(reference, `references[${index}]`, ['name', 'subject', 'version'])
    const text = (name: string): string => field.string(name, undefined, 1) ?? field.refuse(name, 'a string')
    const isLatest = field.raw('version') === 'latest'
    const version = isLatest ? 'latest' : field.integer('version', 'latest' as const, 1, 2 ** 31 - 1, ', or "latest"')
    return { name: text('name'), subject: text('subject'), version }
  })
}

const INVALID = 'Mend the schema or its references. A read-only subject needs register: false.'

/** The calls on one registry's subjects. */
export class Subjects {
  readonly #settings: RegistrySettings

  constructor(settings: RegistrySettings) {
    this.#settings = settings
  }

  /** Gives the schema's id. One that the subject has already keeps its id and version. */
  async register(subject: string, schema: Schema): Promise<number> {
    const fields = await callRegistry(this.#settings, {
      path: `${pathOf(subject)}/versions${this.#query()}`,
      body: bodyOf(schema),
      purpose: `register the schema under ${subject}`,
      remedies: {
        409: "Change it so that it is compatible, as by giving new fields defaults, or change the subject's level.",
        422: INVALID,
      },
    })
    return wholeNumber(fields, 'id')
  }

  async find(subject: string, schema: Schema): Promise<{ id: number; version: number }> {
    const fields = await callRegistry(this.#settings, {
      path: pathOf(subject) + this.#query(),
      body: bodyOf(schema),
      purpose: `find the schema under ${subject}`,
      remedies: { 404: 'Register exactly this schema there first, or leave out register: false.', 422: INVALID },
    })
    return { id: wholeNumber(fields, 'id'), version: wholeNumber(fields, 'version') }
  }

  async get({ name, subject, version }: SchemaReference): Promise<Version> {
    const fields = await callRegistry(this.#settings, {
      path: `${pathOf(subject)}/versions/${version}`,
      purpose: `give version ${version} of ${subject}`,
      remedies: { 404: `The reference ${name} needs it. Register it first, or correct the reference.` },
    })
    const references = Array.isArray(fields.references) ? fields.references : []
    return { version: wholeNumber(fields, 'version'), schema: String(fields.schema), references }
  }

  /** Checks that each exists, and puts a number in place of `'latest'`. */
  pin(references: readonly SchemaReference[]): Promise<PinnedReference[]> {
    return Promise.all(references.map(async (each) => ({ ...each, version: (await this.get(each)).version })))
  }

  #query(): string {
    return this.#settings.normalize ? '?normalize=true' : ''
  }
}

function pathOf(subject: string): string {
  return `/subjects/${encodeURIComponent(subject)}`
}

function bodyOf({ schemaType, schema, references }: Schema): object {
  return { schemaType, schema, references: references.length > 0 ? references : undefined }
}

/** An id goes into every record, so it is checked before it is believed. */
function wholeNumber(fields: Fields, name: 'id' | 'version'): number {
  const value = fields[name]
  if (typeof value === 'number' && (value | 0) === value && value >= 0) return value
  throw new ProducerError('CONNECTION_FAILED', `The schema registry answered with no ${name}. Check its url.`)
}
