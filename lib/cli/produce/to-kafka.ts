import type { BatchReport, Producer, ProducerError, ProducerRecord } from '../../index.ts'
import { closeWhenDone, createProducer, reachTopic } from '../connect.ts'
import { drained, type Io } from '../io.ts'
import { checkPartition, type Settings } from '../settings.ts'
import type { Terminal } from '../terminal.ts'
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
  onStored?: (report: BatchReport) => void,
): Promise<Destination & { producer: Producer }> {
  const onBatches = (reports: readonly BatchReport[]): void => {
    for (const report of reports) {
      const { count, contexts, error } = report
      const positions = contexts as readonly number[]
      if (error) account.fail(positions, error)
      else account.store(count, positions[count - 1])
      if (!error) onStored?.(report)
    }
  }
  const producer = createProducer({ ...TUNING, ...settings, onBatches }, terminal)
  const { topic, partition } = template
  const partitionCount = await reachTopic(producer, topic, io)
  if ((partition ?? 0) >= partitionCount) await producer.close()
  checkPartition(partition ?? 0, topic, partitionCount)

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
    async drained() {
      await producer.drained(topic)
      // What is printed of stored records must not pile up before a slow reader.
      if (onStored) await drained(io.stdout)
    },
    finish: (abandoned) => closeWhenDone(producer, abandoned),
  }
}
