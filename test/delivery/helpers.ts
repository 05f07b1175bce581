import * as assert from 'uvu/assert'
import { ProducerError } from '../../lib/api/errors.ts'
import type { Logger } from '../../lib/api/options.ts'
import type { Delivery, ProducerRecord } from '../../lib/api/records.ts'
import type { OfferedBatch } from '../../lib/testing/requests.ts'
import { type Simulation, type SimulationOptions, simulate } from '../support/simulate.ts'

/** A simulation with shorthands for the topic `orders`. */
export interface Orders extends Simulation {
  send(value: ProducerRecord['value'], fields?: Partial<ProducerRecord>): Promise<Delivery>
  /** Sends the values in one turn, and runs until all are stored. */
  deliver(values: readonly string[], fields?: Partial<ProducerRecord>): Promise<Delivery[]>
  /** Runs until the promise rejects. */
  failure(promise: Promise<unknown>): Promise<ProducerError>
  /** Every batch that a broker has read, stored or not. */
  offered(): OfferedBatch[]
  /** What the producer has logged, as `level: text`, debug lines aside. */
  readonly logs: string[]
}

/** `orders` has one partition unless `topics` says otherwise. */
export function orders(options: SimulationOptions = {}): Orders {
  const { logger, logs } = recordingLogger()
  const world = simulate({ topics: { orders: 1 }, ...options, options: { logger, ...options.options } })
  const send: Orders['send'] = (value, fields) => world.producer.send({ topic: 'orders', value, ...fields })
  return {
    ...world,
    logs,
    send,
    deliver: (values, fields) => world.runUntil(Promise.all(values.map((value) => send(value, fields)))),
    failure: (promise) => world.runUntil(rejectionOf(promise)),
    offered: () => world.cluster.requests('Produce').flatMap(({ batches }) => batches),
  }
}

/** As {@link orders}, once the record `first` is stored on partition 0, so that batches may be pipelined. */
export async function warmOrders(options: SimulationOptions = {}): Promise<Orders> {
  const world = orders(options)
  await world.deliver(['first'], { partition: 0 })
  return world
}

/** Options under which no two records share a batch. */
export const ONE_RECORD_PER_BATCH = { batchBytes: 1 } as const

export function recordingLogger(): { logger: Logger; logs: string[] } {
  const logs: string[] = []
  const at = (level: string) => (line: unknown) => void logs.push(`${level}: ${line}`)
  return { logs, logger: { debug() {}, info: at('info'), warn: at('warn'), error: at('error') } }
}

export async function rejectionOf(promise: Promise<unknown>): Promise<ProducerError> {
  const reason = await promise.then(
    () => assert.unreachable('expected a rejection'),
    (thrown: unknown) => thrown,
  )
  if (reason instanceof ProducerError) return reason
  throw reason
}

export function thrownBy(task: () => unknown): ProducerError {
  try {
    task()
  } catch (thrown) {
    if (thrown instanceof ProducerError) return thrown
    throw thrown
  }
  throw new Error('expected a throw')
}

/** `stored`, or the error's code and outcome. */
export function fateOf(sent: Promise<unknown>): Promise<string> {
  return sent.then(
    () => 'stored',
    (error: ProducerError) => `${error.code} ${error.outcome}`,
  )
}

/** Compares only the fields that `expected` names. */
export function assertFields<T extends object>(actual: T, expected: Partial<T>): void {
  assert.equal(Object.fromEntries(Object.keys(expected).map((name) => [name, actual[name as keyof T]])), expected)
}

export function assertBetween(actual: number, min: number, max: number): void {
  assert.ok(actual >= min && actual <= max, `${actual} is not between ${min} and ${max}`)
}

/** `'1'`, `'2'` and so on, padded with dots to `length`. */
export function numbered(count: number, length = 0): string[] {
  return Array.from({ length: count }, (_, index) => String(index + 1).padEnd(length, '.'))
}
