import { isPromise } from 'node:util/types'
import { invalidConfig } from '../api/errors.ts'
import { isFields, type OptionReader } from '../config/option-reader.ts'
import { invalidRecord } from '../config/record-checks.ts'
import { type Format, misfit, readJsonSchemaOption } from './format.ts'
import type { SubjectOptions } from './subjects.ts'

/** A validator that follows Standard Schema, as those of Zod, Valibot and ArkType do. What it returns is sent. */
export interface StandardSchema<Value = unknown> {
  /** The standard's own property. */
  readonly '~standard': {
    /** Must not return a promise. */
    readonly validate: (value: unknown) => unknown
    /** For the compiler alone. */
    readonly types?: { readonly input: Value } | undefined
  }
}

/** What `ajv.compile` returns. */
export type AjvValidator<Value = unknown> = (value: unknown) => value is Value

/** The options of `registry.jsonSchema`. */
export interface JsonSchemaOptions<Value = unknown> extends SubjectOptions {
  /** The JSON Schema to register, as JSON text or parsed. */
  schema: object | string
  /** Checks each value. It must accept only what `schema` does. */
  validator: StandardSchema<Value> | AjvValidator<Value>
}

interface StandardResult {
  readonly value?: unknown
  readonly issues?: readonly { message: string; path?: readonly (PropertyKey | { key: PropertyKey })[] }[]
}

interface AjvFunction {
  (value: unknown): boolean
  readonly $async?: boolean
  readonly errors?: { instancePath?: string; message?: string; params?: Record<string, unknown> }[] | null
}

/** Gives the value to send, or throws. */
type Validate = (value: unknown, subject: string) => unknown

const MUST_BE_SYNCHRONOUS = 'The validator is asynchronous, and serializers are not. Remove its asynchronous checks.'

export function jsonSchemaFormat(read: OptionReader): Format {
  const schema = readJsonSchemaOption(read)
  if (!isFields(schema) || '_zod' in schema || typeof schema.parse === 'function') {
    return read.refuse('schema', 'a JSON Schema', ' With Zod, give z.toJSONSchema(type), and the type as validator.')
  }
  const validate = readValidator(read)
  return {
    recordName: typeof schema.title === 'string' ? schema.title : undefined,
    describe: async (_, references) => ({ schemaType: 'JSON', schema: JSON.stringify(schema), references }),
    encoder: (header, subject) => (value) => {
      const text = JSON.stringify(validate(value, subject))
      const bytes = Buffer.allocUnsafe(header.length + Buffer.byteLength(text))
      bytes.set(header)
      bytes.write(text, header.length)
      return bytes
    },
  }
}

function readValidator(read: OptionReader): Validate {
  const validator = read.raw('validator')
  // ArkType's validators are functions too, so the standard is looked for first.
  const standard = (validator as Partial<StandardSchema> | undefined)?.['~standard']
  if (typeof standard?.validate === 'function') return standardValidate(standard)
  if (typeof validator !== 'function') return read.refuse('validator', 'a Standard Schema, or what ajv.compile gives')
  if ((validator as AjvFunction).$async) throw invalidConfig(MUST_BE_SYNCHRONOUS)
  return ajvValidate(validator as AjvFunction)
}

function standardValidate(standard: StandardSchema['~standard']): Validate {
  return (value, subject) => {
    const result = standard.validate(value) as StandardResult
    refusePromise(result)
    if (!result.issues) return result.value
    const { path = [], message = '' } = result.issues[0] ?? {}
    const keys = Array.from(path, (step) => (typeof step === 'object' ? step.key : step))
    throw misfit(subject, keys, `was refused: ${message.slice(0, 200)}`)
  }
}

function ajvValidate(validator: AjvFunction): Validate {
  return (value, subject) => {
    const isValid = validator(value)
    if (isValid === true) return value
    refusePromise(isValid)
    const { instancePath = '', message = 'was refused', params = {} } = validator.errors?.[0] ?? {}
    const steps = instancePath.split('/').slice(1)
    const path = steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'))
    const { missingProperty, additionalProperty } = params
    if (typeof missingProperty === 'string') throw misfit(subject, [...path, missingProperty], 'is missing')
    if (typeof additionalProperty === 'string') throw misfit(subject, [...path, additionalProperty], 'is not in it')
    throw misfit(subject, path, message)
  }
}

function refusePromise(result: unknown): void {
  if (!isPromise(result)) return
  // The refusal is the news. The promise's own rejection must not also end the process.
  result.catch(() => {})
  throw invalidRecord(MUST_BE_SYNCHRONOUS)
}
