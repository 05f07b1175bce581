import { invalidConfig, messageOf, ProducerError } from '../api/errors.ts'
import { type Mechanism, quote, refused, type SaslContext, unavailable } from './mechanism.ts'
import { redacting } from './redact.ts'
import { type Fields, isFields, kindOf } from './validate.ts'

/** A mechanism of your own. */
export interface CustomSaslOptions {
  /** Its name, which is sent in upper case. */
  mechanism: string
  /**
   * Logs one connection in, by calling `exchange` for each message in turn. What it throws counts as a refusal,
   * unless that has `retriable: true`.
   */
  authenticate(context: SaslContext): void | PromiseLike<void>
}

/** Other fields are left alone: the options may be an object of the user's own class, with its own state. */
export function custom(name: string, options: Fields): Mechanism {
  const { authenticate } = options
  if (typeof authenticate !== 'function') {
    throw invalidConfig(`sasl.authenticate must be a function, but is ${kindOf(authenticate)}.`)
  }
  if (!/^[\w.-]{1,255}$/.test(name)) throw invalidConfig('sasl.mechanism must be letters, digits, ".", "-" and "_".')
  return {
    name: name.toUpperCase(),
    impliesTls: false,
    async authenticate({ host, port, exchange: send }) {
      // Which part of a message is secret is unknown here, so none of it may come back in an error.
      const secrets: string[] = []
      const exchangeErrors = new Set<unknown>()
      async function exchange(message: Uint8Array): Promise<Buffer> {
        if (!ArrayBuffer.isView(message)) {
          throw refused(`sasl.authenticate must pass bytes to exchange, but passed ${kindOf(message)}.`)
        }
        const text = Buffer.from(message).toString()
        secrets.push(...text.split(/[\p{Cc}\ufffd]/u).filter((part) => part.length > 1))
        return redacting(send(message), secrets).catch((error: unknown) => {
          exchangeErrors.add(error)
          throw error
        })
      }
      try {
        await authenticate.call(options, { host, port, exchange })
      } catch (error) {
        if (error instanceof ProducerError || exchangeErrors.has(error)) throw error
        const fail = isFields(error) && error.retriable === true ? unavailable : refused
        throw fail(`The sasl.authenticate function failed: ${quote(messageOf(error), secrets)}`)
      }
    },
  }
}
