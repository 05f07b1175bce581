import type { BatchReport, Producer, ProducerError, ProducerRecord } from '../../index.ts'
import { closeWhenDone, createProducer, reachTopic } from '../connect.ts'
import { usageError } from '../exit.ts'
import type { Io } from '../io.ts'
import type { Settings } from '../settings.ts'
import type { Terminal } from '../terminal.ts'
import { plural } from '../units.ts'
import { type Account, type Destination, type Template, toProducerRecord } from './destination.ts'

const TUNING = {
  // Otherwise an idle broker gets a request of small batches for each chunk that is read.
  lingerMs: 10,
}

/** Connects and finds the topic, so that a wrong setting fails before any input is taken. */
export async function toKafka(
  settings: Settings,
  template: Template,
  account: Account,
  terminal: Terminal,
  io: Io,
): Promise<Destination & { producer: Producer }> {
  const onBatches = (reports: readonly BatchReport[]): void => {
    for (const { count, contexts, error } of reports) {
      const positions = contexts as readonly number[]
      if (error) account.fail(positions, error)
      else account.store(count, positions[count - 1])
    }
  }
  const producer = createProducer({ ...TUNING, ...settings, onBatches }, terminal)
  const { topic, partition } = template
  const partitionCount = await reachTopic(producer, topic, io)
  if ((partition ?? 0) >= partitionCount) {
    await producer.close()
    throw usageError(
      `There is no partition ${partition}: topic ${topic} has ${plural(partitionCount, 'partition')}, from 0.`,
    )
  }

  // One object serves every record, as `write` keeps nothing of it.
  const shared: ProducerRecord = { ...toProducerRecord(template, null, null), context: 0 }
  return {
    producer,
    put(position, key, value, extras) {
      const record = extras === undefined ? shared : toProducerRecord(template, key, value, extras)
      record.key = key
      record.value = value
      record.context = position
      try {
        return producer.write(record)
      } catch (error) {
        account.fail([position], error as ProducerError)
        return false
      }
    },
    drained: () => producer.drained(topic),
    finish: (abandoned) => closeWhenDone(producer, abandoned),
  }
}
