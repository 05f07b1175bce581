import { execFile } from 'node:child_process'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'

const EXAMPLE = fileURLToPath(new URL('../../examples/exactly-once.mjs', import.meta.url))

/** The keys that the example's invoices must have, sorted. */
export const ORDER_IDS = Array.from({ length: 600 }, (_, index) => `order-${index}`).sort()

/** Runs the exactly-once example against a cluster, and gives its output topic. */
export async function runExample(brokers: readonly string[]): Promise<string> {
  const env = { ...process.env, KAFKA_BROKERS: brokers.join() }
  const { stdout } = await promisify(execFile)(process.execPath, [EXAMPLE], { env, timeout: 300_000 })
  const topic = /Killed worker 4\n.* in (\S+)\n$/.exec(stdout)?.[1]
  if (topic === undefined) throw new Error(`The example printed:\n${stdout}`)
  return topic
}
