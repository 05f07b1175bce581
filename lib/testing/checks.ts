import { badOption, isFields, OptionReader, show } from '../config/option-reader.ts'

/** Throws `INVALID_CONFIG`, naming `path`, unless the value will do. */
export type Check = (value: unknown, path: string) => void

export function must(expected: string, accepts: (value: unknown) => boolean): Check {
  return (value, path) => {
    if (!accepts(value)) throw badOption(path, expected, value)
  }
}

export function wholeNumber(min: number, max = 2 ** 31 - 1): Check {
  return must(
    `a whole number from ${min} to ${max}`,
    (value) => typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max,
  )
}

export function oneOf(choices: readonly unknown[]): Check {
  return must(`one of ${choices.map(show).join(', ')}`, (value) => choices.includes(value))
}

export const aBoolean: Check = oneOf([true, false])
export const aString: Check = must('a string that is not empty', (value) => typeof value === 'string' && value !== '')
export const aFunction: Check = must('a function', (value) => typeof value === 'function')
export const aLimit: Check = must('a number from 0 to Infinity', (value) => typeof value === 'number' && value >= 0)
/** No longer than a timer can wait. */
export const aDelay: Check = must(
  'a number of milliseconds from 0 to 2147483647',
  (value) => typeof value === 'number' && value >= 0 && value < 2 ** 31,
)
export const anObject: Check = must('an object', isFields)

/** An object with any names. */
export function entriesOf(check: (value: unknown, path: string, name: string) => void): Check {
  return (value, path) => {
    anObject(value, path)
    for (const [name, entry] of Object.entries(value as object)) check(entry, `${path}.${name}`, name)
  }
}

/** An object with only these fields, each optional. */
export function fields(checks: Record<string, Check>): Check {
  return (value, path) => {
    const read = new OptionReader(value, path, Object.keys(checks))
    for (const [name, check] of Object.entries(checks))
      if (read.raw(name) !== undefined) check(read.raw(name), read.pathOf(name))
  }
}

/** `defaults` with the fields of `given` that are not undefined. */
export function withDefaults<T extends object>(defaults: T, given: Partial<T>): T {
  const merged = { ...defaults }
  for (const name in given) merged[name] = given[name] ?? defaults[name]
  return merged
}
