import { setTimeout as delay } from 'node:timers/promises'
import { committedWithJava, type KafkaOptions, scanWithJava, until } from '../support/kafka/index.ts'
import { seededRandom } from '../support/virtual-clock.ts'
import { FAULTS, type FaultName, type Target } from './faults.ts'
import { onStage, type Stage } from './stage.ts'
import { HASTY_DEADLINE_MS, PARTITIONS, SteadyWriter, TransactionalWriter, type Writer } from './writers.ts'

const TRANSACTION_LOG = '__transaction_state'

export interface RoundOptions extends Pick<KafkaOptions, 'version' | 'transactionVersion'> {
  /** Picks the order of the faults and their targets. Timing is real, so a seed does not replay a round. */
  readonly seed: number
  /** They strike in shuffled passes. */
  readonly faults: readonly FaultName[]
  /** After the first pass, no fault begins later than this. */
  readonly durationMs: number
  /** For each of the two writers that use no transactions. */
  readonly recordsPerSecond: number
  log?(line: string): void
}

export interface Round {
  readonly struck: readonly FaultName[]
  readonly patient: SteadyWriter
  readonly hasty: SteadyWriter
  readonly transactional: TransactionalWriter
  /** The first few of each writer. None means that the round passed. */
  readonly violations: readonly string[]
}

/** Three brokers under load and faults, and then Java's consumer as the judge. */
export function playRound(options: RoundOptions): Promise<Round> {
  const { version, transactionVersion, seed, recordsPerSecond } = options
  return onStage({ brokers: 3, version, transactionVersion }, async (stage) => {
    const { kafka } = stage
    const { brokers, directBrokers } = kafka
    const cast = async <Role>(
      Kind: new (...args: ConstructorParameters<typeof Writer>) => Role,
      name: string,
      more: object,
    ) =>
      new Kind(
        name,
        await kafka.createTopic({ name, partitions: PARTITIONS }),
        { brokers, ...more },
        seededRandom(seed),
      )
    const patient = await cast(SteadyWriter, 'patient', { deliveryTimeoutMs: Infinity })
    const hasty = await cast(SteadyWriter, 'hasty', { deliveryTimeoutMs: HASTY_DEADLINE_MS, compression: 'lz4' })
    const transactional = await cast(TransactionalWriter, 'transactional', {
      transactionalId: 'chaos',
      deliveryTimeoutMs: HASTY_DEADLINE_MS,
    })
    patient.recordsPerSecond = recordsPerSecond
    hasty.recordsPerSecond = recordsPerSecond
    const writers = [patient, hasty, transactional]

    const struck = await underLoad(writers, () => strike(stage, writers, options))

    for (const { topic, ledger } of writers) {
      const onRecord: Parameters<typeof scanWithJava>[2] = ({ value, partition, offset }) =>
        ledger.read(Number(String(value)), partition, offset)
      await scanWithJava(directBrokers, topic, onRecord, { readCommitted: true })
      ledger.close()
    }
    for (const [code, count] of patient.errors) patient.ledger.violate(`${count} records failed with ${code}`)
    await judgeOffsets(directBrokers, transactional)
    const violations = writers.flatMap(({ name, ledger }) => ledger.violations.map((text) => `${name}: ${text}`))
    return { struck, patient, hasty, transactional, violations }
  })
}

async function underLoad<Result>(writers: readonly Writer[], work: () => Promise<Result>): Promise<Result> {
  let hasEnded = false
  const runs = Promise.allSettled(writers.map((writer) => writer.run())).finally(() => {
    hasEnded = true
  })
  try {
    const result = await work()
    for (const writer of writers) writer.stop()
    await until('every record to settle', () => hasEnded)
    for (const run of await runs) if (run.status === 'rejected') throw run.reason
    return result
  } finally {
    await Promise.all(writers.map((writer) => writer.abandon()))
  }
}

/** One fault at a time, each on a cluster that has healed and writers that have recovered. */
async function strike(stage: Stage, writers: readonly Writer[], options: RoundOptions): Promise<FaultName[]> {
  const { faults, durationMs, log } = options
  const random = seededRandom(options.seed)
  const draw = <Item>(items: Item[]): Item => items.splice(Math.floor(random() * items.length), 1)[0]
  // The leader of the transaction log's one partition is the coordinator.
  const topics = [...writers.map(({ topic }) => topic), TRANSACTION_LOG]
  const struck: FaultName[] = []
  await recovery(stage, writers, topics)
  const startMs = performance.now()
  for (let deck: FaultName[] = []; struck.length < faults.length || performance.now() - startMs < durationMs; ) {
    if (deck.length === 0) deck = [...faults]
    const name = draw(deck)
    const topic = draw([...topics])
    const target: Target = await until(`a leader of ${topic}`, async () => {
      const led = (await stage.kafka.partitions(topic)).filter(({ leader }) => leader >= 0)
      return draw(led.map(({ partition, leader }) => ({ topic, partition, broker: leader })))
    })
    const seconds = ((performance.now() - startMs) / 1000).toFixed(1).padStart(6)
    log?.(`${seconds} s  ${name}: broker ${target.broker}, leader of ${topic}/${target.partition}`)
    await FAULTS[name](stage, target, random)
    struck.push(name)
    await recovery(stage, writers, topics)
    await delay(random() * 500)
  }
  return struck
}

async function recovery({ kafka }: Stage, writers: readonly Writer[], topics: readonly string[]): Promise<void> {
  for (const writer of writers) {
    const { successes } = writer
    await until(`the ${writer.name} writer to succeed again`, () => writer.successes > successes)
  }
  for (const topic of topics) await kafka.inSync(topic)
}

/** The group's offset is the number of the last transaction that committed. */
async function judgeOffsets(brokers: string[], { topic, ledger }: TransactionalWriter): Promise<void> {
  const number = (await committedWithJava(brokers, topic, topic))?.offset ?? 0
  const verdicts = ledger.transactions.map(({ verdict }) => verdict)
  if (verdicts[number - 1] === 'aborted' || verdicts.includes('committed', number))
    ledger.violate(
      `the group's offset is ${number}, but transaction ${verdicts.lastIndexOf('committed') + 1} committed last`,
    )
}
