import { setTimeout as sleep } from 'node:timers/promises'
import type { BrokerKind } from './broker-kinds.ts'
import { openBroker } from './brokers.ts'
import type { NodeBinary } from './node-binary.ts'

const LIMIT_HOURS = 2

/** Keeps a broker up for other runs, which then need not wait for it to start and to warm up. */
export async function serve(kind: BrokerKind, node: NodeBinary): Promise<boolean> {
  const broker = await openBroker(kind, node.path)
  console.log(`${broker.description}. Process ${process.pid} serves it until interrupted, or for ${LIMIT_HOURS} hours.`)
  console.log(`--brokers ${broker.address}`)
  await sleep(LIMIT_HOURS * 3_600_000)
  await broker.close()
  return true
}
