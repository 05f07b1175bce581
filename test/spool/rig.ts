import { mkdtempSync, readdirSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import * as assert from 'uvu/assert'
import { Producer, ProducerError, type ProducerOptions, type ProducerRecord } from '../../lib/index.ts'
import { type Host, NODE_HOST } from '../../lib/spool/host.ts'
import type { Spool, SpoolOptions } from '../../lib/spool/index.ts'
import { openOn } from '../../lib/spool/spool.ts'
import { folderNameOf } from '../../lib/spool/storage/layout.ts'
import { startCluster } from '../../lib/testing/index.ts'

export { until } from '../support/kafka/until.ts'

export type ClusterOptions = Parameters<typeof startCluster>[0]

export interface Rig {
  /** Not yet made. */
  dir: string
  cluster: Awaited<ReturnType<typeof startCluster>>
  /** A spool with a producer of its own. Both are closed after the test. */
  open(options?: Partial<SpoolOptions>, producerOptions?: Partial<ProducerOptions>): Promise<Spool>
  /** The same, with a producer that reaches no broker. */
  openOffline(options?: Partial<SpoolOptions>): Promise<Spool>
  /** Leaves these records waiting in a closed spool. */
  fill(records: ProducerRecord[], options?: Partial<SpoolOptions>): Promise<void>
  producer(options?: Partial<ProducerOptions>): Producer
  folder(topic: string): string
  /** The paths of a topic's files with this ending, in order. */
  files(topic: string, suffix: string): string[]
}

/** Runs `body` with an embedded cluster and a temporary folder, and clears both away. */
export async function withRig(
  options: ClusterOptions,
  body: (rig: Rig) => Promise<void>,
  host: Host = NODE_HOST,
): Promise<void> {
  const root = mkdtempSync(join(tmpdir(), 'millrace-spool-'))
  const cluster = await startCluster(options)
  const spools: Spool[] = []
  const producers: Producer[] = []
  const rig: Rig = {
    dir: join(root, 'outbox'),
    cluster,
    producer(producerOptions) {
      producers.push(new Producer({ brokers: cluster.brokers, ...producerOptions }))
      return producers[producers.length - 1]
    },
    async open(spoolOptions, producerOptions) {
      const spool = await openOn(host, { dir: rig.dir, producer: rig.producer(producerOptions), ...spoolOptions })
      spools.push(spool)
      return spool
    },
    openOffline: (spoolOptions) => rig.open(spoolOptions, { connect: () => Promise.reject(new Error('no network')) }),
    async fill(records, spoolOptions) {
      const spool = await rig.openOffline(spoolOptions)
      await appendAll(spool, records)
      await spool.close({ timeoutMs: 0 })
    },
    folder: (topic) => join(rig.dir, folderNameOf(topic)),
    files: (topic, suffix) =>
      readdirSync(rig.folder(topic))
        .filter((name) => name.endsWith(suffix))
        .sort()
        .map((name) => join(rig.folder(topic), name)),
  }
  try {
    await body(rig)
  } finally {
    await Promise.allSettled(spools.map((spool) => spool.close({ timeoutMs: 0 })))
    await Promise.allSettled(producers.map((producer) => producer.close({ timeoutMs: 0 })))
    await cluster.close()
    rmSync(root, { recursive: true, force: true })
  }
}

export async function appendAll(spool: Spool, records: ProducerRecord[]): Promise<void> {
  await Promise.all(records.map((record) => spool.append(record)))
}

/** `'0'`, `'1'`, and so on. */
export function numbers(count: number, from = 0): string[] {
  return Array.from({ length: count }, (_, index) => String(from + index))
}

export function recordsOf(topic: string, values: readonly string[]): ProducerRecord[] {
  return values.map((value) => ({ topic, value }))
}

export async function collect<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const all: Item[] = []
  for await (const item of items) all.push(item)
  return all
}

/** The error that `promise` rejects with, which must have this code and a message like this. */
export async function refusal(promise: Promise<unknown>, code: string, message = /./): Promise<ProducerError> {
  const error = await promise.then(
    () => assert.unreachable(`expected ${code}`),
    (thrown) => thrown,
  )
  assert.instance(error, ProducerError)
  assert.is(error.code, code, error.message)
  assert.match(error.message, message)
  return error
}

/** A logger whose lines can be read. */
export function memoryLogger() {
  const lines: string[] = []
  const add = (line: string) => void lines.push(line)
  return { lines, debug: add, info: add, warn: add, error: add }
}
