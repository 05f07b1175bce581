import { createPublicKey, generateKeyPairSync, sign, verify } from 'node:crypto'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'

/** It changes if it is percent-decoded without having been encoded. */
export const CLIENT_SECRET = 'se+cr%41et'

const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString('base64url')
const decode = (part: string) => JSON.parse(Buffer.from(part, 'base64url').toString())

/** A strict OAuth token endpoint on loopback. It writes `jwks.json`, `token.jwt` and `assertion.key` into `folder`. */
export async function startIdentityProvider(folder: string) {
  const [own, client] = [1, 2].map(() => generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey)
  const jwk = { ...createPublicKey(own).export({ format: 'jwk' }), kid: 'one', alg: 'RS256', use: 'sig' }
  function newToken(): string {
    const iat = Math.floor(Date.now() / 1000)
    const claims = { sub: 'app', iss: 'provider', aud: 'kafka', scope: 'write', iat, exp: iat + 3600 }
    const signed = `${encode({ alg: 'RS256', kid: 'one' })}.${encode(claims)}`
    return `${signed}.${sign('sha256', Buffer.from(signed), own).toString('base64url')}`
  }
  writeFileSync(join(folder, 'jwks.json'), JSON.stringify({ keys: [jwk] }))
  writeFileSync(join(folder, 'token.jwt'), newToken())
  writeFileSync(join(folder, 'assertion.key'), client.export({ format: 'pem', type: 'pkcs8' }))

  /** What each request was, less what differs from one request to the next. */
  const requests: object[] = []
  const server = createServer(async (request, response) => {
    const form = Object.fromEntries(new URLSearchParams(await text(request)))
    const { assertion, client_assertion, ...fields } = form
    const jwt = (assertion ?? client_assertion)?.split('.')
    const basic = atob(request.headers.authorization?.slice('Basic '.length) ?? '')
    let isValid = new URLSearchParams(`v=${basic}`).get('v') === `app:${CLIENT_SECRET}`
    if (jwt) {
      const { iat, nbf, exp, jti, ...claims } = decode(jwt[1])
      isValid = verify('sha256', Buffer.from(`${jwt[0]}.${jwt[1]}`), client, Buffer.from(jwt[2], 'base64url'))
      const times = [iat - nbf, exp - iat, typeof jti]
      requests.push({ names: Object.keys(form).sort(), fields, header: decode(jwt[0]), claims, times })
    } else requests.push({ fields, basic })
    response.writeHead(isValid ? 200 : 401, { 'content-type': 'application/json' })
    response.end(JSON.stringify(isValid ? { access_token: newToken() } : { error: 'invalid_client' }))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/token`,
    requests,
    close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  }
}
