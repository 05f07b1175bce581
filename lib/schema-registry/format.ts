// What Avro, Protobuf and JSON Schema have in common.
import { invalidConfig, messageOf, type ProducerError } from '../api/errors.ts'
import type { OptionReader } from '../config/option-reader.ts'
import { invalidRecord } from '../config/record-checks.ts'
import type { PinnedReference, Schema, Subjects } from './subjects.ts'

/** A schema in one of the three formats, as the user gave it. */
export interface Format {
  /** The name that the record strategies use. */
  readonly recordName: string | undefined
  /** What to register. `references` are those that the user listed. */
  describe(subjects: Subjects, references: readonly PinnedReference[], mayRegister: boolean): Promise<Schema>
  /** The function that turns a value into `header` and its encoding. */
  encoder(header: Buffer, subject: string): (value: unknown) => Uint8Array
}

/** Confluent's wire format: a zero byte, and then the schema's id in four bytes. */
export function headerFor(schemaId: number): Buffer {
  const header = Buffer.alloc(5)
  header.writeInt32BE(schemaId, 1)
  return header
}

/** `problem` gives types and never values, which are a record's data. */
export function misfit(subject: string, path: readonly PropertyKey[], problem: string): ProducerError {
  const place = path.length === 0 ? 'the value' : `field ${path.map(String).join('.').slice(0, 200)}`
  return invalidRecord(`The record does not fit its schema in ${subject}: ${place} ${problem.replace(/\.$/, '')}.`)
}

/** The `schema` option, given as JSON text or as what that parses to. */
export function readJsonSchemaOption(read: OptionReader): unknown {
  const schema = read.raw('schema')
  if (typeof schema !== 'string' && !(schema instanceof Uint8Array)) return schema
  try {
    return JSON.parse(new TextDecoder().decode(Buffer.from(schema)))
  } catch (error) {
    throw invalidConfig(`schema is not JSON: ${messageOf(error)}. Give the file's contents in UTF-8, not its path.`)
  }
}
