import { invalidConfig } from '../api/errors.ts'

/** An HTTP proxy on the way to a token endpoint. */
export interface HttpProxy {
  /** Without its user and password. */
  readonly url: URL
  readonly headers: Readonly<Record<string, string>>
  readonly secrets: readonly string[]
  /** The environment named it for all programs, so the endpoint may well be within reach without it. */
  readonly isAmbient: boolean
}

/** Checks the `proxy` option. Without one, the environment decides. */
export function chooseProxy(option: unknown, target: URL, env: NodeJS.ProcessEnv = process.env): HttpProxy | null {
  if (option === false) return null
  if (option !== undefined) {
    const proxy = typeof option === 'string' ? parseProxy(option, false) : null
    if (proxy !== null) return proxy
    throw invalidConfig('sasl.oidc.proxy must be false, or a URL that starts with http:// or https://.')
  }
  const variable = (name: string): string => env[name] || env[name.toUpperCase()] || ''
  // Plain HTTP would show the proxy a secret that was never meant to leave this machine.
  if (target.protocol === 'http:' && /^(localhost|127\.[\d.]+|\[::1\])$/.test(target.hostname)) return null
  if (isExempt(target, variable('no_proxy'))) return null
  return parseProxy(variable(target.protocol === 'https:' ? 'https_proxy' : 'http_proxy'), true)
}

/** Whether a list such as `NO_PROXY` or Java's `http.nonProxyHosts` names the host, or a domain above it. */
export function isExempt(target: URL, list: string): boolean {
  const host = target.hostname.replace(/^\[|\]$/g, '')
  const names = [host, `${target.hostname}:${portOf(target)}`, target.hostname]
  return list
    .toLowerCase()
    .split(/[\s,|]+/)
    .some((entry) => {
      if (entry.endsWith('*')) return host.startsWith(entry.slice(0, -1))
      const domain = entry.replace(/^\*?\.?/, '')
      return domain !== '' && names.some((name) => name === domain || name.endsWith(`.${domain}`))
    })
}

export function portOf({ port, protocol }: URL): number {
  return Number(port) || (protocol === 'https:' ? 443 : 80)
}

function parseProxy(text: string, isAmbient: boolean): HttpProxy | null {
  const whole = text.includes('://') ? text : `http://${text}`
  if (!/^https?:/i.test(whole) || !URL.canParse(whole)) return null
  const { origin, username, password } = new URL(whole)
  const url = new URL(origin)
  if (username === '') return { url, headers: {}, secrets: [], isAmbient }
  // A URL holds them in ASCII, so each escape is one byte.
  const bytes = (part: string): Buffer =>
    Buffer.from(
      part.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16))),
      'latin1',
    )
  const basic = bytes(`${username}:${password}`).toString('base64')
  const secrets = [bytes(password).toString(), basic]
  return { url, headers: { 'proxy-authorization': `Basic ${basic}` }, secrets, isAmbient }
}
