import type { Mechanism } from './mechanism.ts'
import { readLogin } from './password.ts'
import { redacting } from './redact.ts'
import { type Fields, refuseUnknown } from './validate.ts'

/** SASL PLAIN (RFC 4616). */
export function plain(options: Fields): Mechanism {
  refuseUnknown('sasl', options, ['mechanism', 'username', 'password'])
  const login = readLogin(options)
  return {
    name: 'PLAIN',
    impliesTls: false,
    async authenticate({ exchange }) {
      const password = await login.password()
      const message = Buffer.from(`\0${login.username}\0${password}`)
      await redacting(exchange(message), [password, message.toString('base64')])
    },
  }
}
