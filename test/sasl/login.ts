import { inspect } from 'node:util'
import * as assert from 'uvu/assert'
import { ProducerError } from '../../lib/api/errors.ts'
import type { Mechanism } from '../../lib/sasl/index.ts'

type Reply = string | ((message: string) => string)

/** Logs in against a broker that gives these replies in turn and then empty ones. Resolves to what it was sent. */
export async function logIn(mechanism: Mechanism, replies: Reply[] = [], host = 'localhost'): Promise<string[]> {
  const sent: string[] = []
  async function exchange(message: Uint8Array): Promise<Buffer> {
    const reply = replies[sent.length] ?? ''
    sent.push(Buffer.from(message).toString())
    return Buffer.from(typeof reply === 'string' ? reply : reply(sent[sent.length - 1]))
  }
  await mechanism.authenticate({ host, port: 9092, exchange })
  return sent
}

/** A broker that refuses, and repeats in its error what it was sent. */
export function refuseAndEcho(message: string): never {
  throw new ProducerError('AUTHENTICATION_FAILED', `The broker refused: ${message}`)
}

/** Asserts that the login fails in this way, and that no view of the error shows any of the secrets. */
export async function assertFails(
  login: Promise<unknown>,
  expected: { retriable: boolean; message: RegExp; secrets?: string[] },
): Promise<void> {
  const error = await login.then(
    () => assert.unreachable('the login succeeded'),
    (thrown) => thrown,
  )
  assert.match(error.message, expected.message)
  assert.equal([error.code, error.retriable], ['AUTHENTICATION_FAILED', expected.retriable])
  for (const secret of expected.secrets ?? []) assert.not.match(everyView(error), secret)
}

export function everyView(value: unknown): string {
  return inspect(value, { depth: null, showHidden: true }) + JSON.stringify(value)
}
