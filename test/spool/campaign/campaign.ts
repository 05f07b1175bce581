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

const WRITER = fileURLToPath(new URL('writer.mjs', import.meta.url))
const KEYS = ['a', 'b', 'c', 'd']
const MAX_LIFE_MS = 1500
const FINAL_FLUSH_MS = 300_000
const OUTAGES = ['kill', 'pause', 'shutDown'] as const

export interface CampaignOptions {
  rounds: number
  /** Kafka goes down once in this many rounds, for a quarter of them and its restart. */
  roundsPerOutage: number
  log?(line: string): void
}

export interface CampaignResult extends Verdict {
  outages: number
  roundsWithKafkaUp: number
  setAside: number
  damaged: number
}

export async function runCampaign({ rounds, roundsPerOutage, log }: CampaignOptions): Promise<CampaignResult> {
  const kafka = await startKafka()
  const folder = scratchFolder()
  try {
    const topics = [await kafka.createTopic({ partitions: 1 }), await kafka.createTopic({ partitions: 3 })]
    const [dir, ledgerPath] = ['spool', 'ledger'].map((name) => join(folder.path, name))
    writeFileSync(ledgerPath, '')
    const quarter = Math.ceil(roundsPerOutage / 4)
    let outages = 0
    let roundsWithKafkaUp = 0
    let change: Promise<void> = Promise.resolve()
    let isUp = true
    const bringBack = async (): Promise<void> => {
      if (OUTAGES[(outages - 1) % OUTAGES.length] === 'pause') kafka.resume()
      else await kafka.restart()
      isUp = true
    }
    for (let round = 0; round < rounds; round++) {
      const phase = round % roundsPerOutage
      // Each change strikes at a random moment of its round, and goes on beside the rounds that follow.
      if (phase === 0 || phase === quarter || phase === 2 * quarter) await change
      if (phase === quarter) {
        const outage = OUTAGES[outages++ % OUTAGES.length]
        isUp = false
        change = delay(Math.random() * MAX_LIFE_MS).then(() => kafka[outage]())
      } else if (phase === 2 * quarter) change = delay(Math.random() * MAX_LIFE_MS).then(bringBack)
      else if (phase === 3 * quarter) await change
      roundsWithKafkaUp += Number(isUp)
      log?.(`round ${round + 1}: Kafka is ${isUp ? 'up' : 'down or changing'}`)
      await runAndKill({ dir, ledgerPath, brokers: kafka.brokers, topics, round, keys: KEYS })
    }
    await change
    if (!isUp) await bringBack()
    const { rejected, damaged } = await deliverRest(kafka, dir)
    const stored = new Map()
    for (const topic of topics) stored.set(topic, await readWithJava(kafka.directBrokers, topic))
    const verdict = judge(readFileSync(ledgerPath, 'utf8'), stored)
    return { ...verdict, outages, roundsWithKafkaUp, setAside: rejected, damaged }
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
