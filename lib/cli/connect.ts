import { ProducerError } from '../api/errors.ts'
import { parseBrokers } from '../config/addresses.ts'
import type { Security } from '../conformance/connection.ts'
import { readOptions } from '../conformance/options.ts'
import type { Address } from '../host.ts'
import { Producer, type ProducerOptions } from '../index.ts'
import { createMechanism } from '../sasl/index.ts'
import { CommandError, EXIT, usageError } from './exit.ts'
import { type Io, unlessAborted } from './io.ts'
import { inOwnTerms } from './own-terms.ts'
import type { Settings } from './settings.ts'
import type { Terminal } from './terminal.ts'

export const DOCTOR_ADVICE = '`millrace doctor` with the same settings can say more.'

/** A producer whose warnings, such as a lost connection, reach the terminal. */
export function createProducer(options: ProducerOptions, terminal: Terminal, isForSpool = false): Producer {
  if (options.transactionalId !== undefined && !isForSpool) {
    throw usageError('Only a spool uses transactions here. Remove transactional.id, or give -X transactional.id=')
  }
  const producer = new Producer(options)
  let latest = ''
  // Once for each kind in a row: an outage is many retries.
  const tell = (kind: string, message: string): void => {
    if (kind !== latest) terminal.note(inOwnTerms(message))
    latest = kind
  }
  producer.on('offline', ({ error }) => {
    // Before the first record, the fault ends the command and is told then.
    if (isForSpool || producer.stats().records.accepted > 0)
      tell('offline', `No broker can be reached. Still trying. ${error.message}`)
  })
  producer.on('online', () => latest === 'offline' && tell('online', 'Connected again.'))
  producer.on('retry', ({ error: { kafkaCode, code, message } }) => {
    // These follow in the ordinary course from a record that was refused, and from the last transaction.
    if (kafkaCode === 'OUT_OF_ORDER_SEQUENCE_NUMBER' || kafkaCode === 'CONCURRENT_TRANSACTIONS') return
    tell(kafkaCode ?? code, `Trying again. ${message}`)
  })
  producer.once('throttle', ({ broker }) => tell('throttle', `Broker ${broker} is slowing this client to its quota.`))
  return producer
}

/** Fails at once for a wrong address, password or topic, where records would wait out their deadline. Closes on failure. */
export async function reachTopic(producer: Producer, topic: string, io: Io): Promise<number> {
  try {
    const found = await unlessAborted(io.interrupted, Promise.all([producer.ping(), producer.partitionsFor(topic)]))
    if (found === undefined) throw new CommandError(EXIT.interrupted, 'Interrupted while connecting. Nothing was sent.')
    return found[1].length
  } catch (error) {
    await producer.close({ timeoutMs: 0 })
    if (!(error instanceof ProducerError)) throw error
    const advice = error.code === 'CONNECTION_FAILED' ? ` ${DOCTOR_ADVICE}` : ''
    throw new CommandError(EXIT.unavailable, `${inOwnTerms(error.message)}\nNothing was sent.${advice}`)
  }
}

/** Waits for what is pending, unless that is `abandoned`. Failures are left to the producer's `onBatches`. */
export async function closeWhenDone(producer: Producer, abandoned: AbortSignal): Promise<void> {
  await producer.flush({ signal: abandoned }).catch(() => {})
  await producer.close({ timeoutMs: 0 }).catch(() => {})
}

/** The settings as the commands that speak the protocol themselves need them. */
export function toAccess({ brokers, tls, sasl }: Settings): Pick<Settings, 'tls' | 'sasl'> & { seeds: Address[] } {
  const seeds = parseBrokers(brokers)
  const impliesTls = seeds.some((seed) => seed.impliesTls) || (sasl !== undefined && createMechanism(sasl).impliesTls)
  return { seeds: seeds.map(({ host, port }) => ({ host, port })), tls: tls ?? impliesTls, sasl }
}

export function toSecurity(settings: Settings): Security {
  const { tls, sasl } = toAccess(settings)
  return readOptions({ brokers: 'localhost', tls, sasl })
}
