import { invalidConfig, type ProducerError } from '../api/errors.ts'
import { nearestName } from './nearest-name.ts'

/** Names a value's type, never its content, which may be a secret or a record's data. */
export function kindOf(value: unknown): string {
  if (value === null || value === undefined) return String(value)
  if (Array.isArray(value)) return 'an array'
  const kind = typeof value === 'object' ? value.constructor?.name || 'object' : typeof value
  if (kind === 'Object') return 'an object'
  return `${/^[aeio]/i.test(kind) ? 'an' : 'a'} ${kind}`
}

export function show(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.length > 40 ? `${value.slice(0, 40)}…` : value)
  return typeof value === 'number' || typeof value === 'boolean' ? String(value) : kindOf(value)
}

/** Options as the user gave them, not yet checked. */
export type Fields = Readonly<Record<string, unknown>>

export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/** For a value that may be shown. Of one that may be a secret, give only `kindOf`. */
export function badOption(path: string, expected: string, value: unknown, advice = ''): ProducerError {
  return invalidConfig(`${path} must be ${expected}, not ${show(value)}.${advice}`)
}

type Advice = Readonly<Record<string, string>>

/** Reads one object of options. Each method gives the default for `undefined`, and throws `INVALID_CONFIG` for a bad value. */
export class OptionReader {
  readonly #options: Fields
  readonly #prefix: string

  /** `advice` has a remedy for names that are often tried and are no slip of the fingers. */
  constructor(options: unknown, path: string, known: readonly string[], advice: Advice | (() => Advice) = {}) {
    if (!isFields(options)) {
      throw invalidConfig(`${path || 'The options'} must be an object, not ${kindOf(options)}.`)
    }
    this.#options = options
    this.#prefix = path && `${path}.`
    for (const [name, value] of Object.entries(options)) {
      if (known.includes(name) || value === undefined) continue
      const nearest = nearestName(name, known)
      const guess = nearest === undefined ? `The options are ${known.join(', ')}.` : `Did you mean ${nearest}?`
      const remedies = typeof advice === 'function' ? advice() : advice
      throw invalidConfig(
        `Unknown option ${this.#prefix}${name}. ${Object.hasOwn(remedies, name) ? remedies[name] : guess}`,
      )
    }
  }

  raw(name: string): unknown {
    return this.#options[name]
  }

  /** The option's name with those around it, as in `topics.orders.lingerMs`. */
  pathOf(name: string): string {
    return this.#prefix + name
  }

  refuse(name: string, expected: string, advice = ''): never {
    throw badOption(this.pathOf(name), expected, this.raw(name), advice)
  }

  /** A `max` of `Infinity` allows `Infinity` itself. */
  integer<Default>(name: string, fallback: Default, min: number, max: number, orElse = ''): number | Default {
    const value = this.raw(name)
    if (value === undefined) return fallback
    const whole = Number.isInteger(value) || value === Number.POSITIVE_INFINITY
    if (typeof value === 'number' && whole && value >= min && value <= max) return value
    const range = Number.isFinite(max) ? `from ${min} to ${max}` : `of at least ${min}, or Infinity`
    return this.refuse(name, `a whole number ${range}${orElse}`)
  }

  integerOrAuto(name: string, fallback: number | 'auto', min: number, max: number): number | 'auto' {
    return this.raw(name) === 'auto' ? 'auto' : this.integer(name, fallback, min, max, ', or "auto"')
  }

  oneOf<const Choice>(name: string, fallback: Choice, choices: readonly Choice[], orElse = ''): Choice {
    const value = this.raw(name)
    if (value === undefined) return fallback
    if (choices.includes(value as Choice)) return value as Choice
    const words = choices.filter((choice) => typeof choice === 'string')
    const nearest = typeof value === 'string' ? nearestName(value, words as string[]) : undefined
    const advice = nearest === undefined ? '' : ` Did you mean "${nearest}"?`
    return this.refuse(name, `one of ${choices.map(show).join(', ')}${orElse}`, advice)
  }

  boolean(name: string, fallback: boolean): boolean {
    return this.oneOf(name, fallback, [true, false])
  }

  /** Kafka's strings hold at most 32,767 bytes. */
  string<Default>(name: string, fallback: Default, minLength: number): string | Default {
    const value = this.raw(name)
    if (value === undefined) return fallback
    if (typeof value === 'string' && value.length >= minLength && Buffer.byteLength(value) <= 32_767) return value
    return this.refuse(name, `a string of ${minLength} to 32767 bytes`)
  }

  callback<Callback>(name: string): Callback | null {
    const value = this.raw(name)
    if (value === undefined) return null
    return typeof value === 'function' ? (value as Callback) : this.refuse(name, 'a function')
  }
}
