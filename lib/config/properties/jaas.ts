import { invalidConfig } from '../../api/errors.ts'
import { badProperty, unquoted } from './sheet.ts'
import type { Property } from './syntax.ts'

export const BY_HAND = 'Pass { sasl } as the second argument of optionsFromProperties'

/** The options of the JAAS line that are still to be used, or none if there is no such line. */
export type JaasOptions = Map<string, string>

/** The one login module of a `sasl.jaas.config`. */
export interface LoginModule {
  /** Without its package, as in `PlainLoginModule`. */
  readonly className: string
  readonly options: JaasOptions
}

const GAP = /(?:\s|\/\*.*?\*\/|\/\/[^\n]*)*/sy
const HEAD = /(?:[\w$]+\.)*([\w$]+)\s+(?:required|requisite|sufficient|optional)\b/iy
const OPTION = /([\w$.-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"'“”‘’]+))/sy
const END = /;?/y
const CONTROL_ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' }

/** Reads `module flag name="value" …;`. No error quotes the text, which holds a password. */
export function parseJaas(property: Property): LoginModule {
  const text = unquoted(property)
  let at = 0
  function next(pattern: RegExp): RegExpExecArray | null {
    GAP.lastIndex = at
    at += GAP.exec(text)?.[0].length ?? 0
    pattern.lastIndex = at
    const match = pattern.exec(text)
    if (match) at = pattern.lastIndex
    return match
  }

  const head = next(HEAD)
  if (!head) throw badProperty(property, "must start with a login module's class and a flag such as required")
  const options = new Map<string, string>()
  for (let option = next(OPTION); option; option = next(OPTION)) {
    const [, name, doubleQuoted, singleQuoted, bare] = option
    options.set(name, bare ?? unescaped(doubleQuoted ?? singleQuoted))
  }
  next(END)
  if (next(/$/y)) return { className: head[1], options }
  if (next(HEAD)) throw badProperty(property, 'has more than one login module. Keep the one for this cluster')
  if (/[“”‘’]/.test(text)) throw badProperty(property, 'has curly quotes. Replace them with straight ones')
  throw badProperty(property, `cannot be read from character ${at + 1} of its value. Write each option as name="value"`)
}

export function takeOption(jaas: JaasOptions, name: string): string | undefined {
  const value = jaas.get(name)
  jaas.delete(name)
  return value || undefined
}

export function required(value: string | undefined, jaasName: string, propertyName: string): string {
  if (value !== undefined) return value
  throw invalidConfig(
    `The properties ask for SASL but give no ${jaasName}. Set ${propertyName}, or ${jaasName}="…" in sasl.jaas.config, where every line but the last must end in a backslash.`,
  )
}

/** The second round of escapes, which Java applies inside quotes after those of the properties file. */
function unescaped(quoted: string): string {
  return quoted.replace(/\\([0-3][0-7]{2}|[0-7]{1,2}|.)/gs, (_, code: string) =>
    /^[0-7]/.test(code) ? String.fromCharCode(Number.parseInt(code, 8)) : (CONTROL_ESCAPES[code] ?? code),
  )
}
