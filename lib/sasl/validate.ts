import { invalidConfig } from '../api/errors.ts'
import { type Fields, isFields, kindOf as kindOfType, OptionReader } from '../config/option-reader.ts'
import type { Provider } from './mechanism.ts'

// These messages name an option and the kind of its value, never the value: any of them might be a secret.

export { type Fields, isFields }

export function kindOf(value: unknown): string {
  return value === '' ? 'an empty string' : kindOfType(value)
}

export function requireFields(path: string, value: unknown): Fields {
  if (isFields(value)) return value
  throw invalidConfig(`${path} must be an object, but is ${kindOf(value)}.`)
}

export function refuseUnknown(path: string, fields: Fields, known: readonly string[]): void {
  new OptionReader(fields, path, known)
}

export function isText(value: unknown): value is string {
  return typeof value === 'string' && value !== ''
}

export function requireText(path: string, value: unknown): string {
  if (isText(value)) return value
  throw invalidConfig(`${path} must be a non-empty string, but is ${kindOf(value)}.`)
}

export function optionalText(path: string, value: unknown): string | undefined {
  return value === undefined ? undefined : requireText(path, value)
}

export function requireProvider(path: string, value: unknown, giving: string): Provider<unknown> {
  if (typeof value === 'function') return value as Provider<unknown>
  throw invalidConfig(`${path} must be a function that gives ${giving}, but is ${kindOf(value)}.`)
}
