import { setMaxListeners } from 'node:events'
import type { Api } from '../../protocol/api/api.ts'
import { FIND_COORDINATOR } from '../../protocol/api/find-coordinator.ts'
import { METADATA, type MetadataResponse } from '../../protocol/api/metadata.ts'
import { errorName, isRetriable, NONE } from '../../protocol/error-codes.ts'
import type { Address } from '../host.ts'
import { clearTimeout, setTimeout, sleep } from '../node/timers.ts'
import type { Answer } from './apis.ts'
import { Connection, type Security } from './connection.ts'

const POLL_INTERVAL_MS = 20
const BACKSTOP_DELAY_MS = 1000

/** The cluster under test. */
export interface Target extends Security {
  seed: Address
}

/** A transactional id or a consumer group. */
export interface CoordinatorKey {
  key: string
  keyType: 'transaction' | 'group'
}

/** The connections of one check, so that no check suffers from what another did to a connection. */
export class Client {
  readonly #target: Target
  readonly #signal: AbortSignal
  readonly #connections = new Map<string, Connection>()

  /** Aborting `signal` closes every connection and ends every wait. */
  constructor(target: Target, signal: AbortSignal) {
    this.#target = target
    this.#signal = signal
    setMaxListeners(0, signal)
  }

  /** The connection to a broker, by default the seed. One that the broker has closed is replaced. */
  async connection(address: Address = this.#target.seed): Promise<Connection> {
    const name = `${address.host}:${address.port}`
    const known = this.#connections.get(name)
    if (known?.usable) return known
    const connection = await this.newConnection(address)
    this.#connections.set(name, connection)
    return connection
  }

  /** A connection that nothing else uses. */
  newConnection(address: Address): Promise<Connection> {
    return Connection.open(address, this.#target, this.#signal)
  }

  async metadata(topics: string[] | null, allowAutoTopicCreation = false): Promise<MetadataResponse> {
    return (await this.connection()).call(METADATA, { topics, allowAutoTopicCreation })
  }

  /** Asks a coordinator, at `maxVersion` or below, for as long as it says that it is not ready. */
  coordinate<Request, Response extends Answer>(
    key: CoordinatorKey,
    api: Api<Request, Response>,
    request: Request,
    maxVersion?: number,
  ): Promise<Response> {
    return this.retry(api.name, async () => {
      const found = await this.retry('FindCoordinator', async () => {
        const seed = await this.connection()
        return seed.call(FIND_COORDINATOR, key, seed.version(FIND_COORDINATOR, FIND_COORDINATOR.maxVersion, 1))
      })
      if (found.errorCode !== NONE) throw new Error(`FindCoordinator failed with ${errorName(found.errorCode)}`)
      const coordinator = await this.connection(found)
      return coordinator.call(api, request, coordinator.version(api, maxVersion))
    })
  }

  /** Repeats a request while its error is one that passes. */
  retry<Response extends { errorCode: number }>(
    what: string,
    request: () => Promise<Response>,
    passes: (errorCode: number) => boolean = isRetriable,
  ): Promise<Response> {
    return this.poll(request, ({ errorCode }) => passes(errorCode) && `${what} still gives ${errorName(errorCode)}`)
  }

  /** Repeats `probe` while `objection` has something to say against its result. That is the error if time runs out. */
  async poll<T>(probe: () => Promise<T>, objection: (result: T) => string | false): Promise<T> {
    let standing: string | false = false
    try {
      for (;;) {
        const result = await probe()
        standing = objection(result)
        if (!standing) return result
        await sleep(POLL_INTERVAL_MS, this.#signal)
      }
    } catch (error) {
      throw standing && this.#signal.aborted ? new Error(`${standing}: ${this.#signal.reason.message}`) : error
    }
  }
}

/** Runs `work` with a client that is closed afterwards, or as soon as `timeoutMs` have passed. */
export async function withClient<T>(
  target: Target,
  timeoutMs: number,
  work: (client: Client) => Promise<T>,
): Promise<T> {
  const controller = new AbortController()
  const timeout = new Error(`timed out after ${timeoutMs} ms`)
  let timer: NodeJS.Timeout | undefined
  // Closing the client gives the better message, but cannot end a wait in the user's own credential function.
  const backstop = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      controller.abort(timeout)
      timer = setTimeout(reject, BACKSTOP_DELAY_MS, timeout)
    }, timeoutMs)
  })
  try {
    return await Promise.race([work(new Client(target, controller.signal)), backstop])
  } finally {
    clearTimeout(timer)
    controller.abort(new Error('the check is over'))
  }
}
