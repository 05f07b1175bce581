// Finds what `@bufbuild/protobuf` would drop or coerce in silence, such as a misspelt field or text in a double.
import { isUint8Array } from 'node:util/types'
import type { DescField, DescMessage, DescOneof } from '@bufbuild/protobuf'
import { type Fields, isFields, kindOf } from '../config/option-reader.ts'

export interface Misfit {
  readonly path: string[]
  readonly problem: string
}

type Scalar = readonly [expected: string, accepts: (value: unknown) => boolean]

const whole = (min: number, limit: number) => (value: unknown) =>
  Number.isInteger(value) && (value as number) >= min && (value as number) < limit

/** The library also takes digits, which is how a field with `jstype = JS_STRING` is held. */
const wide = (min: bigint, limit: bigint) => (value: unknown) => {
  const isWhole = typeof value === 'string' ? /^-?\d{1,20}$/.test(value) : Number.isSafeInteger(value)
  if (typeof value !== 'bigint' && !isWhole) return false
  return BigInt(value as bigint) >= min && BigInt(value as bigint) < limit
}

const NUMBER: Scalar = ['a number', (value) => typeof value === 'number']
const INT32: Scalar = ['an int32', whole(-(2 ** 31), 2 ** 31)]
const UINT32: Scalar = ['a uint32', whole(0, 2 ** 32)]
const INT64: Scalar = ['an int64', wide(-(2n ** 63n), 2n ** 63n)]
const UINT64: Scalar = ['a uint64', wide(0n, 2n ** 64n)]

/** By `FieldDescriptorProto.Type`. */
const SCALARS: Readonly<Record<number, Scalar>> = {
  1: NUMBER,
  2: NUMBER,
  3: INT64,
  4: UINT64,
  5: INT32,
  6: UINT64,
  7: UINT32,
  8: ['a boolean', (value) => typeof value === 'boolean'],
  9: ['a string', (value) => typeof value === 'string'],
  12: ['a Uint8Array', isUint8Array],
  13: UINT32,
  15: INT32,
  16: INT64,
  17: INT32,
  18: INT64,
}

const WRAPPER = /^google\.protobuf\.\w+Value$/
const membersOf = new WeakMap<DescMessage, Map<string, DescField | DescOneof>>()

function wrong(expected: string, value: unknown): Misfit {
  return { path: [], problem: `must be ${expected}, and is ${kindOf(value)}` }
}

function within(step: string, misfit: Misfit): Misfit {
  misfit.path.unshift(step)
  return misfit
}

/** The first part of a message, or of the plain object for one, that does not fit. */
export function checkMessage(message: DescMessage, value: unknown): Misfit | undefined {
  const isObject = isFields(value) && Object.prototype.toString.call(value) === '[object Object]'
  if (!isObject) return wrong(`a ${message.typeName}`, value)
  if ((value.$typeName ?? message.typeName) !== message.typeName) {
    return { path: [], problem: `must be a ${message.typeName}, and is a ${String(value.$typeName)}` }
  }
  let members = membersOf.get(message)
  if (members === undefined) {
    members = new Map(message.members.map((member) => [member.localName, member]))
    membersOf.set(message, members)
  }
  for (const name of Object.keys(value)) {
    const field = value[name]
    if (field === undefined || field === null || name === '$typeName' || name === '$unknown') continue
    const member = members.get(name)
    if (member === undefined) return { path: [name], problem: `is not in ${message.typeName}` }
    const misfit = member.kind === 'oneof' ? checkOneof(member, field) : checkField(member, field)
    if (misfit) return within(name, misfit)
  }
  return undefined
}

function checkOneof(oneof: DescOneof, value: unknown): Misfit | undefined {
  if (isFields(value) && 'case' in value) {
    if (value.case === undefined) return undefined
    const field = oneof.fields.find(({ localName }) => localName === value.case)
    const misfit = field && checkElement(field, value.value)
    if (field) return misfit && within(field.localName, misfit)
  }
  return wrong(`{ case, value }, with a case of ${oneof.fields.map(({ localName }) => localName).join(' or ')}`, value)
}

function checkField(field: DescField, value: unknown): Misfit | undefined {
  if (field.fieldKind !== 'list' && field.fieldKind !== 'map') return checkElement(field, value)
  if (field.fieldKind === 'list' && !Array.isArray(value)) return wrong('an array', value)
  if (field.fieldKind === 'map' && (!isFields(value) || Symbol.iterator in value)) return wrong('an object', value)
  for (const key in value as Fields) {
    const misfit = checkElement(field, (value as Fields)[key])
    if (misfit) return within(key, misfit)
  }
  return undefined
}

function checkElement(field: DescField, value: unknown): Misfit | undefined {
  const { message } = field
  if (message === undefined) {
    const [expected, accepts] = field.scalar === undefined ? INT32 : SCALARS[field.scalar]
    return accepts(value) ? undefined : wrong(field.enum ? `a number of ${field.enum.typeName}` : expected, value)
  }
  // The library holds a Struct as any JSON object, and a single wrapper as its bare value.
  if (message.typeName === 'google.protobuf.Struct') return isFields(value) ? undefined : wrong('an object', value)
  const isBare = field.fieldKind === 'message' && !field.oneof && WRAPPER.test(message.typeName)
  if (isBare && message.fields[0].name === 'value') return checkElement(message.fields[0], value)
  return checkMessage(message, value)
}
