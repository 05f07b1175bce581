import { OptionReader } from '../config/option-reader.ts'
import { type AvroOptions, avroFormat } from './avro.ts'
import { type Format, headerFor } from './format.ts'
import { type JsonSchemaOptions, jsonSchemaFormat } from './json-schema.ts'
import { readRegistryOptions, type SchemaRegistryOptions } from './options.ts'
import { type ProtobufOptions, protobufFormat } from './protobuf.ts'
import { readReferences, readSubject, SUBJECT_OPTIONS, Subjects } from './subjects.ts'

/** A synchronous serializer in Confluent's wire format. A value that does not fit throws `INVALID_RECORD`. */
export interface SchemaSerializer<Value> {
  (value: Value): Uint8Array
  /** The registry's id for the schema, which every record carries. */
  readonly schemaId: number
  /** The subject that the schema is registered under. */
  readonly subject: string
}

/**
 * Prepares serializers with a registry that has Confluent's API. The registry is asked only then, so sending never waits
 * for it. No connection is kept, and there is nothing to close.
 *
 * ```js
 * const registry = new SchemaRegistry({ url: 'https://registry.example.org', auth: { username, password } })
 * const value = await registry.avro({ topic: 'orders', type: avsc.Type.forSchema(schema) })
 * ```
 */
export class SchemaRegistry {
  readonly #subjects: Subjects

  constructor(options: SchemaRegistryOptions) {
    this.#subjects = new Subjects(readRegistryOptions(options))
  }

  /** Registers or finds an Avro schema, and gives its serializer. */
  avro<Value = unknown>(options: AvroOptions): Promise<SchemaSerializer<Value>> {
    return this.#prepare(options, ['type', 'schema'], avroFormat)
  }

  /** Registers or finds a Protobuf file, and gives the serializer of one message. It takes plain objects too. */
  protobuf<Value = unknown>(options: ProtobufOptions): Promise<SchemaSerializer<Value>> {
    return this.#prepare(options, ['schema', 'source'], protobufFormat)
  }

  /** Registers or finds a JSON Schema, and gives a serializer that validates each value. */
  jsonSchema<Value = unknown>(options: JsonSchemaOptions<Value>): Promise<SchemaSerializer<Value>> {
    return this.#prepare(options, ['schema', 'validator'], jsonSchemaFormat)
  }

  async #prepare<Value>(
    options: unknown,
    formatOptions: readonly string[],
    readFormat: (read: OptionReader) => Format | Promise<Format>,
  ): Promise<SchemaSerializer<Value>> {
    const read = new OptionReader(options, '', [...formatOptions, ...SUBJECT_OPTIONS])
    const format = await readFormat(read)
    const subject = readSubject(read, format.recordName)
    const mayRegister = read.boolean('register', true)
    const subjects = this.#subjects
    const schema = await format.describe(subjects, await subjects.pin(readReferences(read)), mayRegister)
    const schemaId = mayRegister ? await subjects.register(subject, schema) : (await subjects.find(subject, schema)).id
    return Object.assign(format.encoder(headerFor(schemaId), subject), { schemaId, subject })
  }
}
