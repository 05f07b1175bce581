// Kafka's config providers (KIP-297), which put a secret from elsewhere in the place of `${provider:path:key}`.
import { realpathSync } from 'node:fs'
import { basename, join, sep } from 'node:path'
import { readLocation } from './files.ts'
import { badProperty } from './sheet.ts'
import { type Property, parseProperties } from './syntax.ts'

const REFERENCE = /\$\{([\w.-]+):(?:([^{}]*?):)?([^{}:]*)\}/g
const BUILT_IN = /^org\.apache\.kafka\.common\.config\.provider\.(File|Directory|EnvVar)ConfigProvider$/
/** To Java, an undeclared provider's reference is plain text. Under these names it is far more likely a slip. */
const USUAL_NAMES = ['file', 'dir', 'directory', 'env']

export type Resolver = (property: Property) => Property

/** Gives a function that resolves the references in a property. One that is not used may keep a reference that is broken. */
export function resolverFor(properties: readonly Property[]): Resolver {
  const setting = (name: string): string | undefined => properties.findLast((each) => each.name === name)?.value
  const declared = listOf(setting('config.providers') ?? '')

  function resolveOne(property: Property, provider: string, path: string, key: string): string | undefined {
    const parameter = (name: string): string | undefined => setting(`config.providers.${provider}.param.${name}`)
    const kind = BUILT_IN.exec(setting(`config.providers.${provider}.class`) ?? '')?.[1]
    if (kind === undefined) {
      throw badProperty(
        property,
        `refers to the config provider ${provider}, which only Java has. Put the value in its place`,
      )
    }
    if (kind === 'EnvVar') return matches(property, parameter('allowlist.pattern'), key) ? process.env[key] : undefined
    if (kind === 'Directory' && basename(key) !== key) return undefined
    const file = kind === 'File' ? path : join(path, key)
    const bytes = readLocation({ ...property, value: file })
    if (!isAllowed(file, parameter('allowed.paths'))) return undefined
    return kind === 'File' ? parseProperties(bytes).findLast(({ name }) => name === key)?.value : bytes.toString()
  }

  return (property) => {
    const value = property.value.replace(REFERENCE, (whole, provider: string, path = '', key: string) => {
      if (!declared.includes(provider)) {
        if (!USUAL_NAMES.includes(provider)) return whole
        throw badProperty(property, `refers to one of Kafka's config providers, but config.providers does not list it`)
      }
      const found = resolveOne(property, provider, path, key)
      if (found !== undefined) return found
      throw badProperty(
        property,
        `refers to a value that the config provider ${provider} does not have, or may not give`,
      )
    })
    return value === property.value ? property : { ...property, value: value.trim() }
  }
}

function matches(property: Property, pattern: string | undefined, name: string): boolean {
  try {
    return new RegExp(`^(?:${pattern ?? '.*'})$`).test(name)
  } catch {
    throw badProperty(property, 'refers to a config provider whose allowlist.pattern is not a regular expression')
  }
}

function isAllowed(file: string, allowedPaths: string | undefined): boolean {
  if (!allowedPaths) return true
  const inside = (path: string): string => realpathSync(path).replace(/[/\\]?$/, sep)
  return listOf(allowedPaths).some((allowed) => {
    try {
      return inside(file).startsWith(inside(allowed))
    } catch {
      return false
    }
  })
}

function listOf(text: string): string[] {
  return text.split(',').map((each) => each.trim())
}
