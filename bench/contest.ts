import { mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Broker } from './brokers.ts'
import { WORK_DIR } from './bundle.ts'
import type { Client } from './clients.ts'
import { corpusOf, meanRecordBytes } from './corpus.ts'
import { type Entry, encodeCorpus } from './corpus-format.ts'
import { DriverProcess } from './driver-process.ts'
import type { Round } from './drivers/driver.ts'
import { type Outcome, type Sample, summarise, toSample } from './results.ts'
import { formatSettings } from './settings.ts'
import type { Workload } from './workloads.ts'

export interface Pace {
  rounds: number
  seconds: number
  /** Multiplies each client's own warm-up. */
  warmUpFactor: number
}

/** How long a client may take beyond its round, to start and to have its last records acknowledged. */
const GRACE_MS = 20_000
/** Kafka writes a transaction's marker after it has answered the commit. */
const MARKER_LAG_MS = 2000

/** One workload on one topic, with the check that the broker has what each client says it delivered. */
export class Track {
  readonly workload: Workload
  readonly recordBytes: number
  readonly #broker: Broker
  readonly #topic: string
  readonly #corpusFile: string

  static async open(workload: Workload, broker: Broker, input: Entry[]): Promise<Track> {
    return new Track(workload, broker, await broker.createTopic(workload.partitions), corpusOf(input, workload.records))
  }

  private constructor(workload: Workload, broker: Broker, topic: string, corpus: Entry[]) {
    this.workload = workload
    this.recordBytes = meanRecordBytes(corpus)
    this.#broker = broker
    this.#topic = topic
    this.#corpusFile = join(WORK_DIR, `corpus-${process.pid}.bin`)
    mkdirSync(WORK_DIR, { recursive: true })
    writeFileSync(this.#corpusFile, encodeCorpus(corpus))
  }

  launch(client: Client): DriverProcess {
    const { mode, codec, records, partitions, amount, idempotent, timedFrom } = this.workload
    return new DriverProcess(client.command, {
      BENCH_BROKERS: this.#broker.address,
      BENCH_TOPIC: this.#topic,
      BENCH_CORPUS: this.#corpusFile,
      BENCH_SHAPE: records === 'json' ? 'json' : 'bytes',
      BENCH_MODE: mode === 'start' ? 'serial' : mode,
      BENCH_CODEC: codec,
      BENCH_IDEMPOTENT: String(idempotent),
      BENCH_PARTITIONS: String(partitions),
      BENCH_AMOUNT: String(amount),
      BENCH_LINGER_MS: mode === 'stream' || mode === 'promises' ? '5' : '0',
      BENCH_TIMED_FROM: timedFrom,
      BENCH_SETTINGS: formatSettings(client.settings ?? {}),
    })
  }

  /** Does `work`, and throws unless the broker's count grew by exactly the records that it reports. */
  async checked(work: () => Promise<Round>): Promise<Round> {
    const count = (): Promise<number> => this.#broker.count(this.#topic, this.workload.idempotent)
    const before = await count()
    const round = await work()
    const markers = this.workload.mode === 'transactions' ? round.records / this.workload.amount : 0
    const giveUpAtMs = performance.now() + (markers > 0 ? MARKER_LAG_MS : 0)
    for (;;) {
      const received = (await count()) - before - markers
      if (received === round.records) return round
      if (performance.now() >= giveUpAtMs) {
        throw new Error(`it reported ${round.records} records, and the broker received ${received}`)
      }
      await sleep(20)
    }
  }

  /** A checked round. `profile` is a kind of profile and its file, for a JavaScript driver. */
  round(driver: DriverProcess, durationMs: number, profile?: string): Promise<Round> {
    const command = `${Math.round(durationMs)}${profile ? ` ${profile}` : ''}`
    return this.checked(() => driver.round(command, durationMs + GRACE_MS))
  }

  async close(): Promise<void> {
    rmSync(this.#corpusFile, { force: true })
    await this.#broker.deleteTopic(this.#topic)
  }
}

/** One client on one track. After its first failure it sits out, and the others go on. */
class Entrant {
  readonly client: Client
  readonly #track: Track
  readonly #samples: Sample[] = []
  #driver: DriverProcess | undefined
  #failure: string | undefined

  constructor(client: Client, track: Track) {
    this.client = client
    this.#track = track
  }

  async run(durationMs: number, isCounted: boolean): Promise<void> {
    if (this.#failure !== undefined) return
    const isStart = this.#track.workload.mode === 'start'
    try {
      const round = await (isStart ? this.#timeStart() : this.#track.round(this.#launched(), durationMs))
      if (isCounted) this.#samples.push(toSample(round, this.#track.recordBytes, this.#launched().peakRssMiB()))
    } catch (error) {
      this.#failure = (error as Error).message
    }
    if (isStart || this.#failure !== undefined) await this.stop()
  }

  async stop(): Promise<void> {
    await this.#driver?.stop()
    this.#driver = undefined
  }

  get outcome(): Outcome {
    if (this.#failure !== undefined) return { failure: this.#failure }
    return { summary: summarise(this.#samples), samples: this.#samples }
  }

  #launched(): DriverProcess {
    this.#driver ??= this.#track.launch(this.client)
    return this.#driver
  }

  #timeStart(): Promise<Round> {
    return this.#track.checked(async () => {
      const startMs = performance.now()
      const round = await this.#launched().round('0', GRACE_MS)
      const elapsedMs = performance.now() - startMs
      return { ...round, seconds: elapsedMs / 1000, latenciesUs: [elapsedMs * 1000] }
    })
  }
}

/** Warms each client up, then gives them rounds in turn, so that a slow spell of the machine falls on all alike. */
export async function runContest(track: Track, clients: Client[], pace: Pace): Promise<Record<string, Outcome>> {
  const entrants = clients.map((client) => new Entrant(client, track))
  const roundMs = Math.max(pace.seconds, track.workload.minSeconds) * 1000
  try {
    for (const entrant of entrants) await entrant.run(entrant.client.warmUpMs * pace.warmUpFactor, false)
    for (let round = 0; round < pace.rounds; round++) {
      // A different client goes first each time.
      for (const index of entrants.keys()) await entrants[(index + round) % entrants.length].run(roundMs, true)
    }
  } finally {
    await Promise.all(entrants.map((entrant) => entrant.stop()))
  }
  return Object.fromEntries(entrants.map(({ client, outcome }) => [client.name, outcome]))
}
