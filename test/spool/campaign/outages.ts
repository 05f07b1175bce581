import { setTimeout as delay } from 'node:timers/promises'
import type { KafkaCluster } from '../../support/kafka/index.ts'

export const MAX_LIFE_MS = 1500
const OUTAGES = ['kill', 'pause', 'shutDown'] as const

export interface CampaignOptions {
  rounds: number
  /** Kafka goes down once in this many rounds, for a quarter of them and its restart. */
  roundsPerOutage: number
  log?(line: string): void
}

/** Runs the rounds while Kafka is killed, frozen and shut down in turn. It is up again at the end. */
export async function throughOutages(
  kafka: KafkaCluster,
  { rounds, roundsPerOutage, log }: CampaignOptions,
  runRound: (round: number) => Promise<unknown>,
): Promise<{ outages: number; roundsWithKafkaUp: number }> {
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
    await runRound(round)
  }
  await change
  if (!isUp) await bringBack()
  return { outages, roundsWithKafkaUp }
}
