import { createPrivateKey, type KeyObject, randomUUID, sign } from 'node:crypto'
import { resolve } from 'node:path'
import { invalidConfig, type ProducerError } from '../api/errors.ts'
import { OptionReader } from '../config/option-reader.ts'
import { callProvider, type Provider, refused } from './mechanism.ts'
import { readSecretFile } from './secret-file.ts'
import { type Fields, isFields, isText, kindOf, optionalText, requireFields, requireText } from './validate.ts'

/** How to sign a JWT (RFC 7523) for each token request. Give one of `privateKey` and `privateKeyFile`. */
export interface AssertionSigning {
  /** An RSA or P-256 key, as PEM. */
  privateKey?: string
  /** The path of such a key, which is read for each token request. */
  privateKeyFile?: string
  /** For an encrypted key. */
  passphrase?: string
  /** Default: the one that suits the key. */
  algorithm?: 'RS256' | 'ES256'
  /** Such as `iss`, `sub` and `aud`. `iat`, `nbf` and `exp` are added. */
  claims?: Record<string, unknown>
  /** Such as `kid`. `alg` and `typ` are added. */
  header?: Record<string, unknown>
  /** How far ahead `exp` lies. Default 300. */
  lifetimeSeconds?: number
  /** How far back `nbf` lies. Default 60. */
  notBeforeSeconds?: number
  /** Adds a random `jti` claim. Default `true`. */
  jti?: boolean
}

/** A JWT for the token endpoint: from a function, from a file that is read for each request, or signed here. */
export type Assertion = Provider<string> | { file: string } | AssertionSigning

const PATH = 'sasl.oidc.assertion'
const DAY_SECONDS = 86_400
const SIGNING_OPTIONS = [
  ...['privateKey', 'privateKeyFile', 'passphrase', 'algorithm'],
  ...['claims', 'header', 'lifetimeSeconds', 'notBeforeSeconds', 'jti'],
]

/** Checks the option, and gives a function that makes the current assertion. */
export function assertionSource(option: unknown, nowMs: () => number): () => Promise<string> {
  if (typeof option === 'function') {
    return async () => {
      const assertion = await callProvider(PATH, option as Provider<unknown>)
      if (isText(assertion)) return assertion
      throw refused(`The ${PATH} function must give a JWT as a string, but gave ${kindOf(assertion)}.`)
    }
  }
  const fields = requireFields(PATH, option)
  const read = new OptionReader(fields, PATH, fields.file === undefined ? SIGNING_OPTIONS : ['file'])
  if (fields.file !== undefined) {
    const file = resolve(requireText(`${PATH}.file`, fields.file))
    return async () => readSecretFile('assertion file', file)
  }
  const signingKey = keySource(fields, read.oneOf('algorithm', null, ['RS256', 'ES256']))
  const [header, claims] = ['header', 'claims'].map((name) => requireFields(`${PATH}.${name}`, fields[name] ?? {}))
  const lifetimeSeconds = read.integer('lifetimeSeconds', 300, 1, DAY_SECONDS)
  const notBeforeSeconds = read.integer('notBeforeSeconds', 60, 0, DAY_SECONDS)
  const hasId = read.boolean('jti', true)
  return async () => {
    const { key, alg } = signingKey()
    const iat = Math.floor(nowMs() / 1000)
    const times = { iat, nbf: iat - notBeforeSeconds, exp: iat + lifetimeSeconds }
    const signed = encodeJwt(
      { ...header, alg, typ: 'JWT' },
      { ...claims, ...times, ...(hasId && { jti: randomUUID() }) },
    )
    // JWS wants an ECDSA signature as its two numbers side by side, and not in DER.
    return `${signed}.${sign('sha256', Buffer.from(signed), { key, dsaEncoding: 'ieee-p1363' }).toString('base64url')}`
  }
}

/** A JWT without its signature. */
export function encodeJwt(header: Fields, claims: Fields): string {
  return [header, claims].map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')
}

/** Empty for anything but a JSON object. A parser's message would quote the text, which may hold a token. */
export function parseObject(json: string): Fields {
  try {
    const parsed: unknown = JSON.parse(json)
    return isFields(parsed) ? parsed : {}
  } catch {
    return {}
  }
}

function keySource(fields: Fields, algorithm: string | null): () => { key: KeyObject; alg: string } {
  const [text, file, passphrase] = ['privateKey', 'privateKeyFile', 'passphrase'].map((name) =>
    optionalText(`${PATH}.${name}`, fields[name]),
  )
  function open(pem: string, fail: (message: string) => ProducerError): { key: KeyObject; alg: string } {
    let key: KeyObject
    try {
      // Java also takes the body of a PKCS#8 key without the lines around it.
      key = pem.includes('-----BEGIN')
        ? createPrivateKey({ key: pem, passphrase })
        : createPrivateKey({ key: Buffer.from(pem, 'base64'), format: 'der', type: 'pkcs8', passphrase })
    } catch {
      throw fail("The assertion's private key is not PEM, or its passphrase is wrong or missing.")
    }
    const isP256 = key.asymmetricKeyDetails?.namedCurve === 'prime256v1'
    const alg = key.asymmetricKeyType === 'rsa' ? 'RS256' : isP256 ? 'ES256' : undefined
    if (alg !== undefined && alg === (algorithm ?? alg)) return { key, alg }
    throw fail(
      "The assertion's private key does not suit its algorithm. RS256 takes an RSA key, and ES256 a P-256 key.",
    )
  }
  if (text !== undefined && file === undefined) {
    const opened = open(text, invalidConfig)
    return () => opened
  }
  if (file === undefined || text !== undefined) {
    throw invalidConfig(`${PATH} needs exactly one of file, privateKey and privateKeyFile.`)
  }
  const path = resolve(file)
  return () => open(readSecretFile("assertion's private key", path), refused)
}
