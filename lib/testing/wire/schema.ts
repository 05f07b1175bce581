import { type ByteReader, ByteWriter, MalformedBytes } from './bytes.ts'

/** How one message is laid out. */
export interface Dialect {
  readonly version: number
  readonly flexible: boolean
  /** Ends every flexible struct with a tag that no client knows. */
  readonly unknownTags?: boolean
}

/** A value to write. A field that is left out takes its default. */
export type Draft<T> = T extends Buffer | string | number | bigint | boolean | null
  ? T
  : T extends readonly (infer Item)[]
    ? readonly Draft<Item>[]
    : { [Name in keyof T]?: Draft<T[Name]> }

/** A wire type, and the versions in which a field of that type exists. */
export interface Field<T> {
  read(from: ByteReader, dialect: Dialect): T
  write(to: ByteWriter, value: T, dialect: Dialect): void
  readonly fallback: T
  readonly minVersion?: number
  readonly maxVersion?: number
  readonly tag?: number
}

export type ValueOf<F> = F extends Field<infer T> ? T : never

function fixed<T>(
  size: number,
  fallback: T,
  get: (bytes: Buffer, at: number) => T,
  set: (bytes: Buffer, value: T, at: number) => void,
): Field<T> {
  return {
    fallback,
    read: (from) => get(from.bytes, from.skip(size)),
    write(to, value) {
      const at = to.claim(size)
      set(to.bytes, value, at)
    },
  }
}

function integer(size: number): Field<number> {
  return fixed<number>(
    size,
    0,
    (bytes, at) => bytes.readIntBE(at, size),
    (bytes, value, at) => bytes.writeIntBE(value, at, size),
  )
}

export const int8: Field<number> = integer(1)
export const int16: Field<number> = integer(2)
export const int32: Field<number> = integer(4)
export const int64: Field<bigint> = fixed<bigint>(
  8,
  -1n,
  (bytes, at) => bytes.readBigInt64BE(at),
  (bytes, value, at) => bytes.writeBigInt64BE(value, at),
)
export const bool: Field<boolean> = fixed<boolean>(
  1,
  false,
  (bytes, at) => bytes[at] !== 0,
  (bytes, value, at) => bytes.writeInt8(Number(value), at),
)
export const NO_UUID = '00000000000000000000000000000000'
/** As 32 hexadecimal digits. */
export const uuid: Field<string> = fixed<string>(
  16,
  NO_UUID,
  (bytes, at) => bytes.toString('hex', at, at + 16),
  (bytes, value, at) => bytes.write(value, at, 16, 'hex'),
)

/** A type that starts with its length or count, where -1 means null. */
function prefixed<T extends { length: number }>(
  prefix: Field<number>,
  measure: (value: T) => number,
  read: (from: ByteReader, length: number, dialect: Dialect) => T,
  write: Field<T>['write'],
): Field<T | null> {
  return {
    fallback: null,
    read(from, dialect) {
      const length = dialect.flexible ? from.unsignedVarint() - 1 : prefix.read(from, dialect)
      if (length > from.remaining) throw new MalformedBytes(`a length of ${length} with ${from.remaining} bytes left`)
      return length < 0 ? null : read(from, length, dialect)
    },
    write(to, value, dialect) {
      const length = value === null ? -1 : measure(value)
      if (dialect.flexible) to.unsignedVarint(length + 1)
      else prefix.write(to, length, dialect)
      if (value !== null) write(to, value, dialect)
    },
  }
}

function notNull<T>(field: Field<T | null>, fallback: T): Field<T> {
  return {
    fallback,
    write: field.write,
    read(from, dialect) {
      const value = field.read(from, dialect)
      if (value === null) throw new MalformedBytes(`a null before byte ${from.position}, where none is allowed`)
      return value
    },
  }
}

export const nullableString: Field<string | null> = prefixed<string>(
  int16,
  (value) => Buffer.byteLength(value),
  (from, length) => {
    const text = from.bytes.toString('utf8', from.skip(length), from.position)
    // Measured as decoded: replacement characters make invalid UTF-8 grow, and a response may have to repeat it.
    if (Buffer.byteLength(text) > 0x7fff) throw new MalformedBytes('a string of over 32,767 bytes')
    return text
  },
  (to, value) => to.append(Buffer.from(value)),
)
export const string: Field<string> = notNull(nullableString, '')

export const nullableBytes: Field<Buffer | null> = prefixed<Buffer>(
  int32,
  (value) => value.length,
  (from, length) => from.take(length),
  (to, value) => to.append(value),
)
export const bytes: Field<Buffer> = notNull<Buffer>(nullableBytes, Buffer.alloc(0))

export function nullableArray<T>(item: Field<T>): Field<T[] | null> {
  return prefixed<T[]>(
    int32,
    (items) => items.length,
    (from, count, dialect) => {
      const items: T[] = []
      while (items.length < count) items.push(item.read(from, dialect))
      return items
    },
    (to, items, dialect) => {
      for (const value of items) item.write(to, value, dialect)
    },
  )
}

export function array<T>(item: Field<T>): Field<T[]> {
  return notNull(nullableArray(item), [])
}

export function since<T>(minVersion: number, field: Field<T>, fallback: T = field.fallback): Field<T> {
  return { ...field, minVersion, fallback }
}

export function until<T>(maxVersion: number, field: Field<T>): Field<T> {
  return { ...field, maxVersion }
}

/** A field of the tag section, written only when it is given. Only responses have any. */
export function tagged<T>(tag: number, field: Field<T>): Field<T> {
  return { ...field, tag }
}

export function skipTags(from: ByteReader): void {
  for (let count = from.unsignedVarint(); count > 0; count--) {
    from.unsignedVarint()
    from.skip(from.unsignedVarint())
  }
}

const UNKNOWN_TAG = 9999

type Shape = Record<string, Field<unknown>>
type Struct<S extends Shape> = { [Name in keyof S]: ValueOf<S[Name]> }

function existsIn({ minVersion = 0, maxVersion = Infinity }: Field<unknown>, { version }: Dialect): boolean {
  return version >= minVersion && version <= maxVersion
}

/** Fields in wire order; tagged ones in order of their tags. */
export function struct<S extends Shape>(shape: S): Field<Struct<S>> {
  const entries = Object.entries(shape)
  const inline = entries.filter(([, field]) => field.tag === undefined)
  const inTags = entries.filter(([, field]) => field.tag !== undefined)

  function writeTags(to: ByteWriter, value: Record<string, unknown>, dialect: Dialect): void {
    const given = inTags.filter(([name, field]) => value[name] !== undefined && existsIn(field, dialect))
    to.unsignedVarint(given.length + (dialect.unknownTags ? 1 : 0))
    for (const [name, field] of given) {
      const content = new ByteWriter()
      field.write(content, value[name], dialect)
      writeTag(to, field.tag ?? 0, content.finish())
    }
    if (dialect.unknownTags) writeTag(to, UNKNOWN_TAG, Buffer.from('from the future'))
  }

  return {
    fallback: {} as Struct<S>,
    read(from, dialect) {
      const value: Record<string, unknown> = {}
      for (const [name, field] of inline) {
        value[name] = existsIn(field, dialect) ? field.read(from, dialect) : field.fallback
      }
      if (dialect.flexible) skipTags(from)
      return value as Struct<S>
    },
    write(to, value: Record<string, unknown>, dialect) {
      for (const [name, field] of inline) {
        if (existsIn(field, dialect)) field.write(to, value[name] === undefined ? field.fallback : value[name], dialect)
      }
      if (dialect.flexible) writeTags(to, value, dialect)
    },
  }
}

function writeTag(to: ByteWriter, tag: number, content: Buffer): void {
  to.unsignedVarint(tag)
  to.unsignedVarint(content.length)
  to.append(content)
}

/** A struct behind a byte that says whether it is there. */
export function nullableStruct<S extends Shape>(shape: S): Field<Struct<S> | null> {
  const present = struct(shape)
  return {
    fallback: null,
    read: (from, dialect) => (int8.read(from, dialect) < 0 ? null : present.read(from, dialect)),
    write(to, value, dialect) {
      int8.write(to, value === null ? -1 : 1, dialect)
      if (value !== null) present.write(to, value, dialect)
    },
  }
}

export function list<S extends Shape>(shape: S): Field<Struct<S>[]> {
  return array(struct(shape))
}

/** One API: its key, the versions that these layouts cover, and the first flexible one. */
export interface Message<Request, Response> {
  readonly key: number
  readonly versions: readonly [number, number]
  readonly flexibleFrom: number
  readonly request: Field<Request>
  readonly response: Field<Response>
}

export function message<Request extends Shape, Response extends Shape>(
  about: { key: number; versions: readonly [number, number]; flexibleFrom?: number },
  request: Request,
  response: Response,
): Message<Struct<Request>, Struct<Response>> {
  return { flexibleFrom: Infinity, ...about, request: struct(request), response: struct(response) }
}
