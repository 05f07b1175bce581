import { invalidConfig, type ProducerError } from '../../api/errors.ts'
import { looksLikeContents } from '../pem.ts'
import type { Property } from './syntax.ts'

/** A property that did not become an option. Its value is never given, as it may be a secret. */
export interface UnusedProperty {
  /** The property's name, or `line N` for a line that does not look like a property. */
  readonly name: string
  /** Why it was not used. */
  readonly reason: string
}

/** The properties of one file, and an account of which have been used. */
export class Sheet {
  readonly #left: Set<Property>
  readonly #unused: { property: Property; reason: string }[] = []
  readonly #resolve: (property: Property) => Property

  /** `resolve` is applied to each property that is taken. */
  constructor(properties: readonly Property[], resolve = (property: Property): Property => property) {
    this.#left = new Set(properties)
    this.#resolve = resolve
  }

  /** Those not yet taken or set aside. */
  get left(): Property[] {
    return [...this.#left]
  }

  /** Those set aside, in the order of the file. */
  get unused(): UnusedProperty[] {
    return this.#unused
      .toSorted((a, b) => a.property.line - b.property.line)
      .map(({ property, reason }) => ({ name: labelOf(property), reason }))
  }

  /** Takes the setting that goes by any of these names. The last one in the file wins. An empty value means unset. */
  take(...names: string[]): Property | undefined {
    const property = this.takeEvenIfEmpty(...names)
    if (property?.value !== '') return property
    return this.setAside(property, 'It has no value.')
  }

  takeEvenIfEmpty(...names: string[]): Property | undefined {
    const matches = this.left.filter(({ name }) => names.includes(name))
    const last = matches.pop()
    if (last === undefined) return undefined
    for (const earlier of matches)
      this.setAside(
        earlier,
        `${last.origin === undefined ? `Line ${last.line}` : `${last.name} (${last.origin})`} sets it again.`,
      )
    this.#left.delete(last)
    return withoutStraySecret(this.#resolve(last))
  }

  setAside(property: Property, reason: string): undefined {
    this.#left.delete(property)
    this.#unused.push({ property, reason })
  }

  setAsideAll(names: RegExp, reason: string): void {
    for (const property of this.left) if (names.test(property.name)) this.setAside(property, reason)
  }
}

/** Paths and addresses are quoted in errors, so one that holds a secret is refused first. */
function withoutStraySecret(property: Property): Property {
  if (!/[.](location|file|keytab|url|servers|list)$/.test(property.name)) return property
  if (/\b(ssl|sasl)\.[\w.]*(password|passphrase|secret|config|key|pem)\s*[=:]/.test(property.value)) {
    throw badProperty(property, 'runs on into another property. Give each a line of its own, with no \\ at its end')
  }
  if (looksLikeContents(property.value)) throw badProperty(property, 'must be the path of a file, not its contents')
  return property
}

/** A secret that a line break has cut from its name reads as a name itself, so only likely names are shown. */
function labelOf({ name, value, line, origin }: Property): string {
  const isName = /^[a-z][\w-]*(\.[\w-]+)+$/.test(name) || (/^[a-z_-]+$/i.test(name) && !/^=*$/.test(value))
  return isName && name.length <= 80 ? name : (origin ?? `line ${line}`)
}

/** Names the property and its line, never its value. */
export function badProperty(property: Property, fault: string): ProducerError {
  return invalidConfig(
    `${labelOf(property)} (${property.origin ?? `line ${property.line} of the properties`}) ${fault}${fault.endsWith('?') ? '' : '.'}`,
  )
}

/** The value without the quotes that people bring from other formats. Not for secrets, where a quote may be meant. */
export function unquoted({ value }: Property): string {
  return /^(".*"|'.*')$/s.test(value) ? value.slice(1, -1) : value
}

/** What the value stands for among `choices`, whatever its case. */
export function choice<T>(property: Property, choices: Readonly<Record<string, T>>): T {
  const given = unquoted(property).toLowerCase()
  const match = Object.keys(choices).find((name) => name.toLowerCase() === given)
  if (match !== undefined) return choices[match]
  throw badProperty(property, `must be one of ${Object.keys(choices).join(', ')}${commentHint(property)}`)
}

export function flag(property: Property): boolean {
  return choice(property, { true: true, false: false })
}

export function decimal(property: Property): number {
  const text = unquoted(property)
  if (/^[-+]?\d+(\.\d+)?$/.test(text)) return Number(text)
  throw badProperty(property, `must be a plain number, with no unit or separators${commentHint(property)}`)
}

function commentHint({ value }: Property): string {
  return /\s(#|;|\/\/)/.test(value) ? '. A comment needs a line of its own' : ''
}
