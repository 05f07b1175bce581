// Runs the programs of examples/ as a user would, against an embedded cluster that the test controls.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { text } from 'node:stream/consumers'
import { fileURLToPath } from 'node:url'
import { type Cluster, type ClusterOptions, startCluster } from '../../lib/testing/index.ts'
import { tether, until } from '../support/kafka/index.ts'

const TIME_LIMIT_MS = 120_000

export async function withCluster(options: ClusterOptions, use: (cluster: Cluster) => Promise<void>): Promise<void> {
  const cluster = await startCluster(options)
  await use(cluster).finally(() => cluster.close())
}

export function startExample(file: string, cluster?: Cluster, variables: Record<string, string> = {}) {
  const path = fileURLToPath(new URL(`../../examples/${file}`, import.meta.url))
  const env = { ...process.env, KAFKA_BROKERS: cluster?.brokers.join(), ...variables }
  const child = tether(spawn(process.execPath, [path], { env, timeout: TIME_LIMIT_MS, killSignal: 'SIGKILL' }))
  let stdout = ''
  child.stdout.on('data', (chunk) => {
    stdout += chunk
  })
  const ended = Promise.all([once(child, 'close'), text(child.stderr)])
  return {
    child,
    ended: ended.then(([[code], stderr]) => ({ code, stdout, stderr })),
    printed: (pattern: RegExp) => until(`${file} to print ${pattern}`, () => pattern.exec(stdout) ?? undefined),
  }
}
