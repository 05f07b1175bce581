import { createHash, createHmac, pbkdf2, randomBytes, timingSafeEqual } from 'node:crypto'
import { invalidConfig } from '../api/errors.ts'
import { type Mechanism, quote, refused } from './mechanism.ts'
import { readLogin } from './password.ts'
import { redacting } from './redact.ts'
import { type Fields, kindOf, refuseUnknown } from './validate.ts'

/** With fewer, an impostor could cheaply guess the password from the proof. */
const MIN_ITERATIONS = 4096
/** Kafka stores at most 16,384. The ceiling keeps a peer from tying up a thread for minutes. */
const MAX_ITERATIONS = 1_000_000

/** SCRAM (RFC 5802), in which the broker must prove that it knows the password too. */
export function scram(bits: 256 | 512, options: Fields, createNonce: () => string = randomNonce): Mechanism {
  refuseUnknown('sasl', options, ['mechanism', 'username', 'password', 'tokenAuth'])
  const login = readLogin(options)
  const { tokenAuth = false } = options
  if (typeof tokenAuth !== 'boolean') {
    throw invalidConfig(`sasl.tokenAuth must be true or false, but is ${kindOf(tokenAuth)}.`)
  }
  const hash = `sha${bits}`
  const hmac = (key: Buffer, text: string): Buffer => createHmac(hash, key).update(text).digest()
  const escapedName = login.username.replaceAll('=', '=3D').replaceAll(',', '=2C')

  return {
    name: `SCRAM-SHA-${bits}`,
    impliesTls: false,
    async authenticate({ exchange }) {
      const password = await login.password()
      const secrets = [password]
      async function ask(message: string): Promise<string> {
        const reply = (await redacting(exchange(Buffer.from(message)), secrets)).toString()
        if (!reply.startsWith('e=')) return reply
        throw refused(`The broker refused the SCRAM login (${quote(reply.slice(2), secrets)}). Check the credentials.`)
      }

      const clientNonce = createNonce()
      const clientFirst = `n=${escapedName},r=${clientNonce}${tokenAuth ? ',tokenauth=true' : ''}`
      const serverFirst = await ask(`n,,${clientFirst}`)
      const { nonce, salt, iterations } = parseChallenge(serverFirst, clientNonce)

      // Kafka hashes the password as plain UTF-8, without the SASLprep that the RFC asks for.
      const salted = await new Promise<Buffer>((resolve, reject) => {
        pbkdf2(password, salt, iterations, bits / 8, hash, (fault, key) => (fault ? reject(fault) : resolve(key)))
      })
      const clientFinal = `c=biws,r=${nonce}`
      const transcript = `${clientFirst},${serverFirst},${clientFinal}`
      const clientKey = hmac(salted, 'Client Key')
      const signature = hmac(createHash(hash).update(clientKey).digest(), transcript)
      const proof = Buffer.from(clientKey.map((byte, i) => byte ^ signature[i])).toString('base64')
      secrets.push(proof)

      checkServerSignature(await ask(`${clientFinal},p=${proof}`), hmac(hmac(salted, 'Server Key'), transcript))
    },
  }
}

function randomNonce(): string {
  return randomBytes(24).toString('hex')
}

function parseChallenge(challenge: string, clientNonce: string): { nonce: string; salt: Buffer; iterations: number } {
  const match = /^r=([^,]+),s=([A-Za-z0-9+/]+={0,2}),i=(\d{1,10})(?:,|$)/.exec(challenge)
  if (!match) throw refused("The broker's SCRAM challenge is malformed. Check that the listener offers SCRAM.")
  const [, nonce, salt, count] = match
  if (!nonce.startsWith(clientNonce)) {
    throw refused("The broker's SCRAM nonce does not extend the one sent, so its reply may be a replay.")
  }
  const iterations = Number(count)
  if (iterations < MIN_ITERATIONS || iterations > MAX_ITERATIONS) {
    throw refused(
      `The broker asks for ${iterations} SCRAM iterations, outside ${MIN_ITERATIONS} to ${MAX_ITERATIONS}. Store the user's credential again with a count in that range.`,
    )
  }
  return { nonce, salt: Buffer.from(salt, 'base64'), iterations }
}

function checkServerSignature(serverFinal: string, expected: Buffer): void {
  const signature = Buffer.from(/^v=([^,]*)/.exec(serverFinal)?.[1] ?? '', 'base64')
  if (signature.length === expected.length && timingSafeEqual(signature, expected)) return
  throw refused(
    "The broker's SCRAM signature is wrong: it does not know the password and may be an impostor. Check the address, and use tls.",
  )
}
