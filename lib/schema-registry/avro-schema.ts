// Avro schemas as JSON. Nothing here encodes a value.
import { type Fields, isFields } from '../config/option-reader.ts'

const PRIMITIVES = ['null', 'boolean', 'int', 'long', 'float', 'double', 'bytes', 'string']

/** The named types that are known, by full name. */
export type Definitions = Map<string, Fields>

function fullName(name: string, namespace: unknown): string {
  return name.includes('.') || !namespace ? name.replace(/^\./, '') : `${namespace}.${name}`
}

function nameOf(schema: Fields, enclosing: string): string | undefined {
  return typeof schema.name === 'string' ? fullName(schema.name, schema.namespace ?? enclosing) : undefined
}

function namespaceOf(name: string): string {
  return name.slice(0, Math.max(0, name.lastIndexOf('.')))
}

/** The schema with `change` applied to each schema directly inside it. */
function mapChildren(schema: unknown, change: (child: unknown) => unknown): unknown {
  if (Array.isArray(schema)) return schema.map(change)
  if (!isFields(schema)) return schema
  if (Array.isArray(schema.fields)) {
    return { ...schema, fields: schema.fields.map((field) => ({ ...field, type: change(field?.type) })) }
  }
  const child = schema.type === 'array' ? 'items' : schema.type === 'map' ? 'values' : 'type'
  return { ...schema, [child]: change(schema[child]) }
}

/** Adds the named types that the schema defines. */
export function define(definitions: Definitions, schema: unknown, namespace = ''): void {
  const name = isFields(schema) ? nameOf(schema, namespace) : undefined
  if (name !== undefined) definitions.set(name, { ...(schema as Fields), name, namespace: '' })
  mapChildren(schema, (child) => define(definitions, child, name === undefined ? namespace : namespaceOf(name)))
}

/** A schema from avsc, which has full names throughout, with each of these types named and not defined. */
export function withoutDefinitions(schema: unknown, names: ReadonlySet<string>): unknown {
  if (isFields(schema) && names.has(schema.name as string)) return schema.name
  return mapChildren(schema, (child) => withoutDefinitions(child, names))
}

/**
 * All that decides how values are encoded, a line for each type in the order of their bytes. Two schemas with the same
 * lines write and read the same bytes.
 */
export function layoutOf(root: unknown, definitions: Definitions): string[] {
  const lines: string[] = []
  const seen = new Set<string>()
  const visit = (schema: unknown, namespace: string, path: string): void => {
    const add = (text: string) => lines.push(`${path || 'the value'} as ${text}`)
    if (Array.isArray(schema)) {
      add(`a union of ${schema.length}`)
      for (const branch of schema) visit(branch, namespace, path)
    } else if (!isFields(schema)) {
      const name = PRIMITIVES.includes(String(schema)) ? String(schema) : fullName(String(schema), namespace)
      if (definitions.has(name) && !seen.has(name)) visit(definitions.get(name), '', path)
      else add(name)
    } else if (schema.type === 'array' || schema.type === 'map') {
      add(schema.type)
      visit(schema.items ?? schema.values, namespace, path)
    } else if (['record', 'error', 'enum', 'fixed'].includes(schema.type as string)) {
      const name = nameOf(schema, namespace) ?? ''
      add(name)
      if (seen.has(name)) return
      seen.add(name)
      const fields: Fields[] = Array.isArray(schema.fields) ? schema.fields : []
      add(`${schema.type} (${schema.symbols ?? schema.size ?? fields.map((field) => field?.name)})`)
      for (const field of fields) visit(field?.type, namespaceOf(name), `${path && `${path}.`}${field?.name}`)
    } else {
      visit(schema.type, namespace, path)
    }
  }
  visit(root, '', '')
  return lines
}
