import type * as KafkaJs from 'kafkajs'
import { drive, nextEntry, settings, streamInCalls } from './driver.ts'

/** One program, written for kafkajs, that runs unchanged on whichever module it is given. */
export async function driveKafkaJs({
  Kafka,
  CompressionTypes,
  Partitioners,
  logLevel,
}: typeof KafkaJs): Promise<never> {
  const { brokers, topic, headers, codec, idempotent } = settings
  const compression = codec === 'lz4' ? CompressionTypes.LZ4 : CompressionTypes.None
  const producer = new Kafka({ brokers, logLevel: logLevel.NOTHING }).producer({
    idempotent,
    createPartitioner: Partitioners.DefaultPartitioner,
  })
  await producer.connect()

  function sendMany(count: number): Promise<unknown> {
    const messages: KafkaJs.Message[] = []
    for (let i = 0; i < count; i++) {
      const { key, value } = nextEntry()
      messages.push({ key, value, headers })
    }
    return producer.send({ topic, acks: -1, compression, messages })
  }

  return drive({ stream: (deadlineMs) => streamInCalls(deadlineMs, sendMany), send: () => sendMany(1), sendMany })
}
