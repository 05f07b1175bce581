// Kills a process that appends to a spool, at random moments, while real Kafka goes up and down. Java's consumer judges.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { Producer } from '../../../lib/index.ts'
import { Spool } from '../../../lib/spool/index.ts'
import { type KafkaCluster, readWithJava, scratchFolder, startKafka, tether } from '../../support/kafka/index.ts'
import { judge, type Verdict } from './judge.ts'
import { type CampaignOptions, MAX_LIFE_MS, throughOutages } from './outages.ts'

const WRITER = fileURLToPath(new URL('writer.mjs', import.meta.url))
const KEYS = ['a', 'b', 'c', 'd']
const FINAL_FLUSH_MS = 300_000

export interface CampaignResult extends Verdict {
  outages: number
  roundsWithKafkaUp: number
  setAside: number
  damaged: number
}

export async function runCampaign(options: CampaignOptions): Promise<CampaignResult> {
  const kafka = await startKafka()
  const folder = scratchFolder()
  try {
    const topics = [await kafka.createTopic({ partitions: 1 }), await kafka.createTopic({ partitions: 3 })]
    const [dir, ledgerPath] = ['spool', 'ledger'].map((name) => join(folder.path, name))
    writeFileSync(ledgerPath, '')
    const weather = await throughOutages(kafka, options, (round) =>
      runAndKill({ dir, ledgerPath, brokers: kafka.brokers, topics, round, keys: KEYS }),
    )
    const { rejected, damaged } = await deliverRest(kafka, dir)
    const stored = new Map()
    for (const topic of topics) stored.set(topic, await readWithJava(kafka.directBrokers, topic))
    const verdict = judge(readFileSync(ledgerPath, 'utf8'), stored)
    return { ...verdict, ...weather, setAside: rejected, damaged }
  } finally {
    await kafka.stop()
    folder.remove()
  }
}

/** What the campaign found wrong, in words. */
export function faultsOf({
  acknowledged,
  lost,
  reordered,
  garbled,
  misnamed,
  setAside,
  damaged,
}: CampaignResult): string[] {
  const faults = Object.entries({ lost, reordered, garbled, misnamed, setAside, damaged }).filter(
    ([, count]) => count > 0,
  )
  return [...faults.map(([name, count]) => `${name}: ${count}`), ...(acknowledged === 0 ? ['no append resolved'] : [])]
}

async function runAndKill(settings: object): Promise<void> {
  const child = tether(
    spawn(process.execPath, [WRITER, JSON.stringify(settings)], { stdio: ['ignore', 'pipe', 'inherit'] }),
  )
  const exited = once(child, 'exit')
  await Promise.race([once(child.stdout, 'data'), exited])
  await delay(Math.random() * MAX_LIFE_MS)
  child.kill('SIGKILL')
  const [code, signal] = await exited
  if (signal !== 'SIGKILL') throw new Error(`The writer ended by itself with code ${code}; its error is above`)
}

async function deliverRest({ brokers }: KafkaCluster, dir: string): Promise<{ rejected: number; damaged: number }> {
  const producer = new Producer({ brokers })
  const spool = await Spool.open({ dir, producer, idHeader: 'id' })
  try {
    await spool.flush({ signal: AbortSignal.timeout(FINAL_FLUSH_MS) })
    return spool.stats()
  } finally {
    await spool.close()
    await producer.close()
  }
}
