import { createRequire } from 'node:module'
import type * as KafkaJs from 'kafkajs'
import * as assert from 'uvu/assert'
import * as adapter from '../../lib/kafkajs/index.ts'
import { atCleanUp } from '../security/support.ts'

export type Library = typeof KafkaJs

export const kafkajs: Library = createRequire(import.meta.url)('kafkajs')
export const millrace = adapter as unknown as Library

/** A producer that is not yet connected, and is disconnected at the next clean-up. */
export function newProducer(
  { Kafka, logLevel }: Library,
  client: KafkaJs.KafkaConfig,
  config: KafkaJs.ProducerConfig & { millrace?: adapter.MillraceConfig } = {},
): KafkaJs.Producer {
  const producer = new Kafka({ logLevel: logLevel.NOTHING, connectionTimeout: 20_000, ...client }).producer(config)
  atCleanUp(() => producer.disconnect())
  return producer
}

export async function connected(...args: Parameters<typeof newProducer>): Promise<KafkaJs.Producer> {
  const producer = newProducer(...args)
  await producer.connect()
  return producer
}

/** The error of a call that must fail. */
export function rejection(call: Promise<unknown>): Promise<KafkaJs.KafkaJSProtocolError> {
  return call.then(
    () => assert.unreachable('it succeeded') as never,
    (error) => error,
  )
}

/** An `authenticationProvider` for PLAIN, written as for kafkajs. It notes each reply as its parser got it. */
export function plainProvider(username: string, password: string, replies: unknown[] = []): KafkaJs.Mechanism {
  const message = Buffer.from(`\0${username}\0${password}`)
  const request = { encode: () => Buffer.concat([Buffer.from([0, 0, 0, message.length]), message]) }
  const response = { decode: (bytes: Buffer) => bytes, parse: (bytes: Buffer) => bytes.toString('hex') }
  return {
    mechanism: 'plain',
    authenticationProvider: ({ saslAuthenticate, logger }) => ({
      async authenticate() {
        logger.debug('Logging in')
        replies.push(await saslAuthenticate({ request, response }))
      },
    }),
  }
}
