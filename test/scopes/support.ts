import * as assert from 'uvu/assert'
import { type Logger, ProducerError, type ProducerOptions, type ProducerRecord } from '../../lib/index.ts'
import { type Simulation, type SimulationOptions, simulate } from '../support/simulate.ts'

export const KIB = 1024
export const MIB = 1024 * KIB

export interface World extends Simulation {
  /** Runs the clock until the promise rejects with a `ProducerError`, and gives it. */
  failureOf(promise: Promise<unknown>): Promise<ProducerError>
}

/**
 * Two brokers. Broker 1 leads `orders`, and `keyed`, which refuses a record without a key. Broker 2 leads `audit`.
 * Each leads one partition of `split`.
 */
export function setUp(options: Partial<ProducerOptions> = {}, { topics, ...more }: SimulationOptions = {}): World {
  const simulation = simulate({
    brokers: 2,
    autoCreateTopics: false,
    topics: { orders: 1, audit: { leader: 2 }, keyed: { compacted: true }, split: 2, ...topics },
    options,
    ...more,
  })
  const failureOf = async (promise: Promise<unknown>): Promise<ProducerError> => {
    const error = await simulation.runUntil(promise.then(undefined, (thrown) => thrown))
    assert.instance(error, ProducerError, 'the promise rejects with a ProducerError')
    return error as ProducerError
  }
  return { ...simulation, failureOf }
}

/** As `setUp`, once the producer has its id, its connections and every topic's metadata, and nothing is in flight. */
export async function setUpWarm(options: Partial<ProducerOptions> = {}, more: SimulationOptions = {}): Promise<World> {
  const world = setUp(options, { ...more, topics: { warm: 1, ...more.topics } })
  const { producer, cluster, runUntil } = world
  await runUntil(producer.ping({ topics: cluster.topics }))
  await runUntil(Promise.all([producer.send({ topic: 'warm', value: '' }), producer.flush()]))
  return world
}

export const order = (value: string, more: Partial<ProducerRecord> = {}): ProducerRecord => ({
  topic: 'orders',
  value,
  ...more,
})

/** A record that the broker takes, on the topic of {@link doomed}. */
export const sound = (value: string): ProducerRecord => ({ topic: 'keyed', key: value, value, context: value })

/** A record that the producer accepts and the broker refuses. */
export const doomed = (value = 'doomed'): ProducerRecord => ({ topic: 'keyed', value, context: value })

/** A record that is refused at the call. */
export const malformed = { topic: 'orders', value: 42 } as unknown as ProducerRecord

export const numbered = (count: number, from = 0): string[] =>
  Array.from({ length: count }, (_, index) => String(from + index))

export interface Watched {
  state: 'pending' | 'resolved' | 'rejected'
  error?: ProducerError
}

/** A promise's state, readable without waiting. */
export function watch(promise: Promise<unknown>): Watched {
  const watched: Watched = { state: 'pending' }
  promise.then(
    () => Object.assign(watched, { state: 'resolved' }),
    (error) => Object.assign(watched, { state: 'rejected', error }),
  )
  return watched
}

export function thrownBy(call: () => unknown): ProducerError {
  try {
    call()
  } catch (error) {
    assert.instance(error, ProducerError)
    return error as ProducerError
  }
  throw new Error('the call did not throw')
}

export function recordingLogger(): Logger & { lines: Record<keyof Logger, string[]> } {
  const lines: Record<keyof Logger, string[]> = { debug: [], info: [], warn: [], error: [] }
  return {
    lines,
    debug: (line) => lines.debug.push(line),
    info: (line) => lines.info.push(line),
    warn: (line) => lines.warn.push(line),
    error: (line) => lines.error.push(line),
  }
}

/** Writes the record until that throws, and gives the error and the number accepted. */
export function fillUp(
  scope: { write(record: ProducerRecord): boolean },
  record: ProducerRecord,
): { accepted: number; error: ProducerError } {
  let accepted = 0
  const error = thrownBy(() => {
    for (; accepted < 1_000_000; accepted++) scope.write(record)
  })
  return { accepted, error }
}
