import { seededRandom } from '../support/virtual-clock.ts'
import { Dice } from './dice.ts'
import type { Entry } from './ledger.ts'
import type { Plan } from './plan.ts'

const letters = new Dice(seededRandom(0))
const FILLER = Array.from({ length: 24_000 }, () => String.fromCharCode(letters.int(97, 122))).join('')
const HOUR_MS = 3_600_000
const FLAWS = ['size', 'key', 'time', 'partition'] as const

export type TopicPartition = readonly [topic: string, partition: number]

/** A partition that no topic has. */
export const STRAY_PARTITION = 50

/** A record whose value starts with `id`. With `place`, it is a small, sound one for that partition. */
export function makeUp(
  dice: Dice,
  plan: Plan,
  id: number,
  wallClockMs: number,
  place?: TopicPartition,
): Entry['record'] {
  const topic = place?.[0] ?? dice.pick(Object.keys(plan.topics))
  const rules = plan.topics[topic]
  const flaw = place ? undefined : dice.maybe(plan.badRecordChance, dice.pick(FLAWS))
  const isLarge = plan.hasLargeRecords && !place && dice.chance(0.25)
  const size = isLarge ? (dice.maybe(0.1, 17_000) ?? 2200) : flaw === 'size' ? 1200 : dice.scaled(1, 150)
  const start = dice.int(0, 1000)
  const text = isLarge && dice.chance(0.5) ? 'long'.repeat(size / 4) : FILLER.slice(start, start + size)
  const ageMs = flaw === 'time' ? -2 * HOUR_MS : dice.maybe(0.01, 13 * HOUR_MS)
  const partition = place?.[1] ?? dice.maybe(0.4, dice.int(0, rules.partitions - 1))
  return {
    topic,
    partition: flaw === 'partition' ? STRAY_PARTITION : partition,
    key: flaw !== 'key' && (rules.compacted || dice.chance(0.5)) ? `key ${dice.int(0, 9)}` : null,
    value: `${id} ${dice.maybe(0.05, 'größe ') ?? ''}${text}`,
    timestamp: ageMs && wallClockMs - ageMs,
    context: id,
  }
}

/** The record as part of a flood, which goes to one topic. An old timestamp would stop its pipeline. */
export function enlarge(record: Entry['record'], valueBytes: number): Entry['record'] {
  const key = `key ${record.context}`
  return { ...record, topic: 'alpha', key, timestamp: undefined, value: record.value.padEnd(valueBytes, FILLER) }
}
