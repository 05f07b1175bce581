/**
 * The measured loops of every JavaScript client.
 *
 * Every driver, in any language, takes its settings from `BENCH_*` variables, reads a number of milliseconds from each
 * line of its input, produces for that long (once at least), waits for every acknowledgement, and prints one line of
 * JSON: a `Round`. It exits when its input ends, and at the first failed record. `BENCH_SETTINGS` holds the client's own
 * settings, which override the driver's; one that the client does not know is an error.
 */
import { readFileSync } from 'node:fs'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { decodeCorpus, type Entry } from '../corpus-format.ts'
import { parseSettings } from '../settings.ts'
import { profiled } from './profiler.ts'

export interface Round {
  records: number
  seconds: number
  cpuSeconds: number
  latenciesUs: number[]
}

export interface Client {
  /** Produces by the client's fastest route until `deadlineMs`, waits for it all, and gives the count. */
  stream(deadlineMs: number): Promise<number>
  /** Sends the next record. */
  send(): Promise<unknown>
  /** Sends the next `count` records in one call, for a client that batches only within a call. */
  sendMany?(count: number): Promise<unknown>
  /** Commits the next `count` records to partition 0. */
  transaction?(count: number): Promise<unknown>
}

const { env } = process
const isJson = env.BENCH_SHAPE === 'json'
const entries = decodeCorpus(readFileSync(env.BENCH_CORPUS as string), isJson)

export const settings = {
  brokers: (env.BENCH_BROKERS as string).split(','),
  topic: env.BENCH_TOPIC as string,
  mode: env.BENCH_MODE as string,
  codec: env.BENCH_CODEC as 'none' | 'lz4',
  idempotent: env.BENCH_IDEMPOTENT !== 'false',
  lingerMs: Number(env.BENCH_LINGER_MS),
  /** Records a second when paced, promises pending, or records in a transaction. */
  amount: Number(env.BENCH_AMOUNT),
  isTimedFromSchedule: env.BENCH_TIMED_FROM === 'schedule',
  overrides: parseSettings(env.BENCH_SETTINGS ?? ''),
  isJson,
  headers: isJson ? { source: 'bench', 'content-type': 'application/json' } : undefined,
}

let cursor = 0

/** The corpus, round and round. */
export function nextEntry(): Entry {
  if (cursor === entries.length) cursor = 0
  return entries[cursor++]
}

/** Keeps `pending` calls going until the deadline, and gives how many were made. */
async function keepPending(pending: number, deadlineMs: number, call: () => Promise<unknown>): Promise<number> {
  let calls = 0
  const repeat = async (): Promise<void> => {
    do {
      await call()
      calls++
    } while (performance.now() < deadlineMs)
  }
  await Promise.all(Array.from({ length: pending }, repeat))
  return calls
}

/** The fastest route of a client that batches only within a call: large calls, two pending. */
export async function streamInCalls(
  deadlineMs: number,
  sendMany: (count: number) => Promise<unknown>,
): Promise<number> {
  const count = entries[0].value.length > 10_000 ? 12 : 1000
  return count * (await keepPending(2, deadlineMs, () => sendMany(count)))
}

async function timed(latenciesUs: number[], count: number, call: () => Promise<unknown>): Promise<void> {
  const startMs = performance.now()
  await call()
  const latencyUs = Math.round((performance.now() - startMs) * 1000)
  for (let i = 0; i < count; i++) latenciesUs.push(latencyUs)
}

/** Times each of the `count` records from number `first` from the whole millisecond at which it fell due. */
async function timedFromSchedule(
  latenciesUs: number[],
  startMs: number,
  first: number,
  count: number,
  call: () => Promise<unknown>,
): Promise<void> {
  await call()
  const elapsedMs = performance.now() - startMs
  for (let i = first; i < first + count; i++) {
    latenciesUs.push(Math.round((elapsedMs - Math.ceil(((i + 1) * 1000) / settings.amount)) * 1000))
  }
}

async function paced(client: Client, durationMs: number, latenciesUs: number[]): Promise<number> {
  const perMs = settings.amount / 1000
  const total = Math.max(1, Math.floor(durationMs * perMs))
  const startMs = performance.now()
  const pending: Promise<void>[] = []
  const { sendMany } = client
  const time = (first: number, count: number, call: () => Promise<unknown>): Promise<void> =>
    settings.isTimedFromSchedule
      ? timedFromSchedule(latenciesUs, startMs, first, count, call)
      : timed(latenciesUs, count, call)
  for (let sent = 0; sent < total; ) {
    await sleep(Math.max(1, (sent + 1) / perMs - (performance.now() - startMs)))
    const due = Math.min(total, Math.floor(Math.floor(performance.now() - startMs) * perMs)) - sent
    if (due <= 0) continue
    if (sendMany) pending.push(time(sent, due, () => sendMany(due)))
    else for (let i = 0; i < due; i++) pending.push(time(sent + i, 1, client.send))
    sent += due
  }
  await Promise.all(pending)
  return total
}

async function produce(client: Client, durationMs: number, latenciesUs: number[]): Promise<number> {
  const deadlineMs = performance.now() + durationMs
  const { mode, amount } = settings
  const { transaction } = client
  if (mode === 'stream') return client.stream(deadlineMs)
  if (mode === 'promises') return keepPending(amount, deadlineMs, client.send)
  if (mode === 'serial') return keepPending(1, deadlineMs, () => timed(latenciesUs, 1, client.send))
  if (mode === 'paced') return paced(client, durationMs, latenciesUs)
  if (mode !== 'transactions' || !transaction) throw new Error(`This driver has no mode '${mode}'`)
  return amount * (await keepPending(1, deadlineMs, () => timed(latenciesUs, 1, () => transaction(amount))))
}

async function measure(client: Client, durationMs: number): Promise<Round> {
  const latenciesUs: number[] = []
  const cpuBefore = process.cpuUsage()
  const startMs = performance.now()
  const records = await produce(client, durationMs, latenciesUs)
  const seconds = (performance.now() - startMs) / 1000
  const { user, system } = process.cpuUsage(cpuBefore)
  return { records, seconds, cpuSeconds: (user + system) / 1e6, latenciesUs }
}

/** Serves the harness. After the milliseconds, a line may name a profile to take and its file: `500 cpu FILE`. */
export async function drive(client: Client): Promise<never> {
  for await (const line of createInterface({ input: process.stdin })) {
    const [, durationMs, kind, file] = /^(\d+)(?: (cpu|heap) (.+))?$/.exec(line) ?? []
    const round = (): Promise<Round> => measure(client, Number(durationMs))
    console.log(JSON.stringify(await (kind ? profiled(kind, file, round) : round())))
  }
  process.exit(0)
}
