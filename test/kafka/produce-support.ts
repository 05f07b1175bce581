import { Producer, type ProducerOptions } from '../../lib/index.ts'
import { type StoredRecord, sharedKafka, type TopicOptions } from '../support/kafka/index.ts'

export interface Trial {
  readonly brokers: string[]
  readonly topic: string
  readonly producer: Producer
}

/** Runs `body` with a new topic on the shared broker and a producer, which is closed afterwards. */
export async function withTopic(
  topicOptions: TopicOptions,
  options: Partial<ProducerOptions>,
  body: (trial: Trial) => Promise<void>,
): Promise<void> {
  const { brokers, createTopic } = await sharedKafka()
  const topic = await createTopic(topicOptions)
  const producer = new Producer({ brokers, ...options })
  try {
    await body({ brokers, topic, producer })
  } finally {
    await producer.close()
  }
}

/** Whether these are the values, byte for byte and in order. `assert.equal` is slow on large buffers. */
export function hasValues(
  records: readonly Pick<StoredRecord, 'value'>[],
  values: readonly (string | Buffer)[],
): boolean {
  return (
    records.length === values.length && records.every(({ value }, index) => value?.equals(Buffer.from(values[index])))
  )
}
