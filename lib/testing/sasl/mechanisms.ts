import { createHash, createHmac, pbkdf2Sync } from 'node:crypto'
import { invalidConfig } from '../../api/errors.ts'

/** A login that succeeded. */
export interface SaslLogin {
  /** Who has logged in. */
  readonly principal: string
  /** How long the credential has left. The session ends then, or at `sessionLifetimeMs` if that is sooner. */
  readonly lifetimeMs?: number
}

/** A mechanism's answer to one message: a challenge, a success, or a refusal. */
export type SaslStep =
  { readonly challenge: Uint8Array } | (SaslLogin & { readonly reply?: Uint8Array }) | { readonly error: string }

/** The broker's side of one login. It gets each of the client's messages in turn; a throw is a refusal. */
export type SaslConversation = (message: Buffer) => SaslStep | Promise<SaslStep>

/** Who may log in, and how. */
export interface SaslOptions {
  /** Passwords by user name. Enables PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512. Read at each login. */
  readonly users?: Readonly<Record<string, string>>
  /** Enables OAUTHBEARER. Returns `null` to refuse the token. */
  readonly verifyToken?: (
    token: string,
    extensions: Record<string, string>,
  ) => SaslLogin | null | Promise<SaslLogin | null>
  /** Further mechanisms by name. Each is called once for a login. */
  readonly custom?: Readonly<Record<string, (context: { broker: number }) => SaslConversation>>
  /** Offers only these mechanisms. Default: all that the other options enable. */
  readonly mechanisms?: readonly string[]
  /** `connections.max.reauth.ms`. Default 0: no limit. */
  readonly sessionLifetimeMs?: number | bigint
  /** Default 4096. */
  readonly scramIterations?: number
}

export type Mechanisms = ReadonlyMap<string, (context: { broker: number }) => SaslConversation>

/** The mechanisms on offer, by their names on the wire. */
export function mechanismsFrom(options: SaslOptions, newNonce: () => string): Mechanisms {
  const { users, verifyToken, custom = {}, scramIterations = 4096 } = options
  const all = new Map(Object.entries(custom))
  if (users) {
    const passwordOf = (user: string): string | undefined => (Object.hasOwn(users, user) ? users[user] : undefined)
    all.set('PLAIN', () => plain(passwordOf))
    all.set('SCRAM-SHA-256', () => scram('sha256', passwordOf, scramIterations, newNonce()))
    all.set('SCRAM-SHA-512', () => scram('sha512', passwordOf, scramIterations, newNonce()))
  }
  if (verifyToken) all.set('OAUTHBEARER', () => oauthBearer(verifyToken))
  const names = options.mechanisms?.map((name) => (all.has(name) ? name : name.toUpperCase())) ?? [...all.keys()]
  const missing = names.find((name) => !all.has(name))
  if (missing !== undefined || names.length === 0) {
    throw invalidConfig(`options.sasl needs users, verifyToken or custom, to serve ${missing ?? 'a mechanism'}.`)
  }
  return new Map([...all].filter(([name]) => names.includes(name)))
}

type PasswordLookup = (user: string) => string | undefined

function plain(passwordOf: PasswordLookup): SaslConversation {
  return (message) => {
    const parts = message.toString().split('\0')
    const [authorizationId, user, password] = parts
    if (parts.length !== 3) return { error: `Invalid SASL/PLAIN response: expected 3 tokens, got ${parts.length}` }
    if (!user || !password || passwordOf(user) !== password) {
      return { error: 'Authentication failed: Invalid username or password' }
    }
    if (authorizationId !== '' && authorizationId !== user) {
      return { error: 'Authentication failed: Client requested an authorization id that is different from username' }
    }
    return { principal: user }
  }
}

/** RFC 5802 as Kafka reads it: ASCII names, no channel binding, extensions after the nonce. */
const SCRAM_FIRST = /^(n,(?:a=[^,]+)?,)(n=((?:[ -+\--<>-~]|=2C|=3D)+),r=([!-+\--~]+)(?:,[a-zA-Z]+=[^,]+)*)$/
const SCRAM_FINAL = /^(c=([^,]*),r=([^,]+)(?:,[a-zA-Z]+=[^,]+)*),p=([A-Za-z0-9+/=]+)$/

function scram(
  hash: 'sha256' | 'sha512',
  passwordOf: PasswordLookup,
  iterations: number,
  nonce: string,
): SaslConversation {
  const refusal = {
    error: `Authentication failed during authentication due to invalid credentials with SASL mechanism SCRAM-SHA-${hash.slice(3)}`,
  }
  const hmac = (key: Buffer, text: string): Buffer => createHmac(hash, key).update(text).digest()
  let finish: ((text: string) => SaslStep) | undefined
  return (message) => {
    if (finish) return finish(message.toString())
    const [, header, bare, name, clientNonce] = SCRAM_FIRST.exec(message.toString()) ?? []
    const principal = name?.replaceAll('=2C', ',').replaceAll('=3D', '=') ?? ''
    const password = passwordOf(principal)
    if (name === undefined || password === undefined) return refusal
    const salt = createHash(hash).update(nonce).digest()
    const challenge = `r=${clientNonce}${nonce},s=${salt.toString('base64')},i=${iterations}`
    finish = (text) => {
      const [, withoutProof, binding, echoed, proof] = SCRAM_FINAL.exec(text) ?? []
      // Kafka only looks at the nonce's end, because librdkafka before 2.6.1 sends its own part twice.
      if (binding !== Buffer.from(header).toString('base64') || !echoed.endsWith(clientNonce + nonce)) return refusal
      const salted = pbkdf2Sync(password, salt, iterations, salt.length, hash)
      const transcript = `${bare},${challenge},${withoutProof}`
      const clientKey = hmac(salted, 'Client Key')
      const signature = hmac(createHash(hash).update(clientKey).digest(), transcript)
      if (!Buffer.from(proof, 'base64').equals(clientKey.map((byte, index) => byte ^ signature[index]))) return refusal
      return { principal, reply: Buffer.from(`v=${hmac(hmac(salted, 'Server Key'), transcript).toString('base64')}`) }
    }
    return { challenge: Buffer.from(challenge) }
  }
}

function oauthBearer(verifyToken: NonNullable<SaslOptions['verifyToken']>): SaslConversation {
  const status = '{"status":"invalid_token"}'
  let isRefused = false
  return (message) => {
    if (isRefused) return { error: status }
    const [header, auth = '', ...rest] = message.toString().split('\x01')
    const head = /^n,(?:a=([^,]+))?,$/.exec(header)
    const token = /^auth=Bearer +([\w.~+/-]+=*)$/i.exec(auth)?.[1]
    const pairs = rest.slice(0, -2).map((pair) => /^(?!auth=)([A-Za-z]+)=([ -~\t\r\n]+)$/.exec(pair)?.slice(1) ?? [])
    if (
      !head ||
      !token ||
      rest.length < 2 ||
      rest.slice(-2).join('') !== '' ||
      pairs.some((pair) => pair.length === 0)
    ) {
      return { error: 'Invalid OAUTHBEARER client first message' }
    }
    const judge = (login: SaslLogin | null): SaslStep => {
      // A refusal goes out as a challenge, with no error code. The code follows the client's acknowledgement.
      isRefused = !login
      if (!login) return { challenge: Buffer.from(status) }
      if ((head[1] ?? login.principal) === login.principal) return login
      return { error: 'Authentication failed: Client requested an authorization id that is different from the token' }
    }
    const verdict = verifyToken(token, Object.fromEntries(pairs))
    return verdict && 'then' in verdict ? verdict.then(judge) : judge(verdict)
  }
}
