import { Producer } from '../index.ts'
import type { Spool } from '../spool/index.ts'
import { createProducer } from './connect.ts'
import { CommandError, EXIT } from './exit.ts'
import { inOwnTerms } from './own-terms.ts'
import type { Settings } from './settings.ts'
import type { Terminal } from './terminal.ts'
import { formatCount, plural } from './units.ts'

export const WAIT_FLAG = {
  value: 'N',
  help: 'Leave the spool once nothing has reached Kafka for this long. Default: 10000',
}
export const DEFAULT_WAIT_MS = 10_000
const POLL_MS = 100

/** What a spool did while it was open. It is part of the result in JSON. */
export interface SpoolResult {
  /** Records that reached Kafka, those of earlier runs included. */
  delivered: number
  /** Records that are still on disk, to be sent. */
  pending: number
  setAside: number
  /** Records that were lost to damage on the disk. */
  lost: number
}

/** An open spool with a producer of its own. */
export class Spooling {
  readonly result: SpoolResult = { delivered: 0, pending: 0, setAside: 0, lost: 0 }
  spool!: Spool
  readonly dir: string
  readonly #producer: Producer
  readonly #terminal: Terminal
  #fault: string | undefined

  private constructor(dir: string, producer: Producer, terminal: Terminal) {
    this.dir = dir
    this.#producer = producer
    this.#terminal = terminal
  }

  /** It does not need Kafka to be up. */
  static async open(
    dir: string,
    maxBytes: number | undefined,
    settings: Settings,
    terminal: Terminal,
  ): Promise<Spooling> {
    const { Spool } = await import('../spool/index.ts')
    const producer = createProducer(settings, terminal, true)
    const spooling = new Spooling(dir, producer, terminal)
    const { result } = spooling
    try {
      spooling.spool = await Spool.open({
        dir,
        producer,
        maxBytes,
        onRejected(_record, { message }) {
          if (result.setAside++ === 0) terminal.error(`A record is set aside. ${inOwnTerms(message)}`)
        },
        onUndecided({ records }) {
          terminal.warn(
            `Kafka no longer has the spool's checkpoint, so ${plural(records, 'record')} may be sent twice.`,
          )
        },
        onDamage({ records, path }) {
          result.lost += records
          terminal.error(`The disk has damaged ${plural(records, 'record')}. What is left of them is in ${path}.`)
        },
      })
    } catch (error) {
      await producer.close()
      throw unusable(error)
    }
    return spooling
  }

  /** Whether a record will not reach Kafka unless someone acts. */
  get hasFailures(): boolean {
    return this.result.setAside + this.result.lost > 0
  }

  /** Why nothing more will be delivered, as when another process has taken the transactional id. */
  get finalFault(): string | null {
    if (this.#producer.state !== 'stopped') return null
    return firstFault(this.spool) ?? null
  }

  progress(): string {
    const { delivered, pending } = this.spool.stats()
    return `${formatCount(delivered)} in Kafka, ${formatCount(pending)} in the spool`
  }

  /** Delivers until the spool is empty, nothing has left it for `waitMs`, or `stop` aborts. Then closes it. */
  async finish(waitMs: number, stop: AbortSignal): Promise<void> {
    const { spool, result } = this
    const stalled = new AbortController()
    let left = Number.NaN
    let changedAtMs = 0
    const watch = setInterval(() => {
      const { pending } = spool.stats()
      if (pending !== left) [left, changedAtMs] = [pending, performance.now()]
      if (performance.now() - changedAtMs >= waitMs) stalled.abort()
    }, POLL_MS)
    // Whatever ends the wait, the records are on disk, and `stats` has the count and the cause.
    await spool.flush({ signal: AbortSignal.any([stop, stalled.signal]) }).catch(() => {})
    clearInterval(watch)
    this.#fault = firstFault(spool)
    try {
      await spool.close()
    } finally {
      await this.#producer.close({ timeoutMs: 0 }).catch(() => {})
    }
    const { delivered, pending } = spool.stats()
    Object.assign(result, { delivered, pending })
  }

  /** Says what has become of the records, once it has finished. */
  tell(): void {
    const { delivered, pending, setAside } = this.result
    const command = `millrace spool ${this.dir}`
    this.#terminal.print(`${plural(delivered, 'record')} reached Kafka.`)
    if (setAside > 0) this.#terminal.error(`${plural(setAside, 'record')} set aside. See: ${command} --list`)
    if (pending === 0) return
    const cause = this.#fault === undefined ? '' : ` ${inOwnTerms(this.#fault)}`
    this.#terminal.error(`${plural(pending, 'record')} left in the spool.${cause}\nTo deliver later: ${command} --send`)
  }
}

/** Opens a spool without delivering from it, so that no broker is needed. */
export async function changeLocally<Result>(dir: string, change: (spool: Spool) => Promise<Result>): Promise<Result> {
  const [{ openOn }, { NODE_HOST }] = await Promise.all([import('../spool/spool.ts'), import('../spool/host.ts')])
  // It is never used, and so never connects.
  const producer = new Producer({ brokers: 'localhost' })
  const spool = await openOn(NODE_HOST, { dir, producer }, false).catch((error) => Promise.reject(unusable(error)))
  return change(spool).finally(() => spool.close())
}

export function unusable(error: unknown): CommandError {
  return new CommandError(EXIT.unavailable, inOwnTerms((error as Error).message))
}

function firstFault(spool: Spool): string | undefined {
  const message = Object.values(spool.stats().topics).find(({ fault }) => fault !== null)?.fault?.message
  return message && inOwnTerms(message)
}
