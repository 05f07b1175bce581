import { setTimeout as delay } from 'node:timers/promises'
import { Producer, ProducerError, type ProducerOptions, type Scope } from '../../lib/index.ts'
import { Ledger, type TransactionEntry } from './ledger.ts'

export const PARTITIONS = 6
export const REQUEST_TIMEOUT_MS = 1500
export const HASTY_DEADLINE_MS = 2500
const TICK_MS = 5
const VALUE_BYTES = 100
const MAX_PENDING_RECORDS = 100_000

/** Keeps a producer busy on a topic of its own, and notes all that it is told. */
export abstract class Writer {
  readonly name: string
  readonly topic: string
  readonly ledger = new Ledger()
  /** Batches that were sent again. */
  retries = 0
  /** Acknowledged records or, in transactions, commits. */
  successes = 0
  /** How often each error code was seen. */
  readonly errors = new Map<string, number>()
  protected producer: Producer
  protected isRunning = true
  protected readonly random: () => number
  readonly #options: ProducerOptions

  constructor(name: string, topic: string, options: ProducerOptions, random: () => number) {
    this.name = name
    this.topic = topic
    this.random = random
    // Small batches keep several in flight for each partition.
    this.#options = { batchBytes: 2048, requestTimeoutMs: REQUEST_TIMEOUT_MS, connectTimeoutMs: 2000, ...options }
    this.producer = this.newProducer()
  }

  /** Writes until `stop`, and resolves when every record has settled. */
  abstract run(): Promise<void>

  stop(): void {
    this.isRunning = false
  }

  /** Fails what is pending, for a round that has gone wrong. */
  async abandon(): Promise<void> {
    this.stop()
    await this.producer.close({ timeoutMs: 0 }).catch(() => {})
  }

  protected newProducer(overrides?: Partial<ProducerOptions>): Producer {
    return new Producer({ ...this.#options, ...overrides }).on('retry', () => this.retries++)
  }

  /** Never rejects. Gives whether the record was acknowledged. */
  protected async send(scope: Scope, transaction: TransactionEntry | null = null): Promise<boolean> {
    const partition = Math.floor(this.random() * PARTITIONS)
    const id = this.ledger.add(partition, transaction)
    const entry = this.ledger.entries[id]
    try {
      const { offset } = await scope.send({ topic: this.topic, partition, value: String(id).padEnd(VALUE_BYTES) })
      entry.fate = 'acknowledged'
      entry.offset = offset === null ? null : Number(offset)
    } catch (thrown) {
      const error = thrown as ProducerError
      if (error.outcome === 'not-written' || error.outcome === 'unknown') entry.fate = error.outcome
      if (transaction === null) this.note(error)
    }
    return entry.fate === 'acknowledged'
  }

  protected note({ code, kafkaCode }: ProducerError): void {
    const name = kafkaCode === undefined ? code : `${code} (${kafkaCode})`
    this.errors.set(name, (this.errors.get(name) ?? 0) + 1)
  }
}

/** Sends at a steady rate, idempotently. */
export class SteadyWriter extends Writer {
  recordsPerSecond = 1000

  async run(): Promise<void> {
    let pending = 0
    const settled = (isAcknowledged: boolean): void => {
      pending--
      if (isAcknowledged) this.successes++
    }
    for (let due = 0, lastMs = performance.now(); this.isRunning; await delay(TICK_MS)) {
      const nowMs = performance.now()
      due = Math.min(due + ((nowMs - lastMs) * this.recordsPerSecond) / 1000, MAX_PENDING_RECORDS - pending)
      lastMs = nowMs
      for (; due >= 1; due--, pending++) this.send(this.producer).then(settled)
    }
    await this.producer.close()
  }
}

/** Runs transactions back to back. Each commits its own number as an offset, and one in five aborts on purpose. */
export class TransactionalWriter extends Writer {
  /** Producers that were fenced or stopped, and replaced as an application would. */
  replacements = 0

  async run(): Promise<void> {
    while (this.isRunning) {
      await this.#transact()
      if (this.producer.state === 'stopped' && this.isRunning) {
        this.replacements++
        await this.#replaceProducer()
      }
    }
    // A successor starts only when the last transaction's markers are written, so a reader will then see all.
    await this.#replaceProducer({ deliveryTimeoutMs: Infinity })
    await this.producer.initTransactions()
    await this.producer.close()
  }

  async #transact(): Promise<void> {
    const { ledger, random, topic } = this
    let entry: TransactionEntry | undefined
    try {
      const transaction = await this.producer.beginTransaction()
      entry = ledger.begin()
      const work: Promise<unknown>[] = []
      for (let left = 1 + Math.floor(random() * 30); left > 0; left--) work.push(this.send(transaction, entry))
      const offsets = [{ topic, partition: 0, nextOffset: BigInt(ledger.transactions.length) }]
      // If these fail, so does the commit.
      work.push(transaction.sendOffsets({ groupId: topic, offsets }).catch(() => {}))
      if (random() < 0.2) {
        entry.verdict = 'aborted'
        await (random() < 0.5 ? Promise.all(work) : delay(1))
        await transaction.abort()
      } else {
        await transaction.commit()
        entry.verdict = 'committed'
        this.successes++
      }
    } catch (error) {
      if (!(error instanceof ProducerError)) throw error
      this.note(error)
      if (entry?.verdict !== 'open') await delay(TICK_MS)
      else if (error.outcome === 'aborted' || error.outcome === 'unknown') entry.verdict = error.outcome
      else ledger.violate(`a commit failed with no outcome: ${error.message}`)
    }
  }

  async #replaceProducer(overrides?: Partial<ProducerOptions>): Promise<void> {
    await this.producer.close()
    this.producer = this.newProducer(overrides)
  }
}
