import type { Api, BrokerEndpoint, Throttled } from '../../../protocol/api/api.ts'
import { ProducerError } from '../../api/errors.ts'
import type { Runtime } from '../runtime.ts'
import { NEVER } from '../scheduler.ts'
import { type Done, TimedCalls } from '../timed-calls.ts'
import type { Brokers } from './brokers.ts'
import type { Connection } from './connection.ts'
import { unsupported } from './handshake.ts'
import type { IdChecks } from './id-checks.ts'
import { connectionFault } from './node.ts'

/** A response, and who gave it. */
export interface Reply<Response> {
  readonly response: Response
  /** The broker's `host:port`. */
  readonly broker: string
  /** The latest version of the API that this broker and Millrace share, or `null`. */
  versionOf(api: Api<never, Throttled>): number | null
}

/** One request that is no part of sending records. It is sent once: to ask again is the caller's choice. */
export interface BrokerCall<Request, Response extends Throttled> {
  readonly api: Api<Request, Response>
  readonly request: Request
  /** Without it, any broker will do. */
  readonly to?: Omit<BrokerEndpoint, 'rack'> | undefined
  /** The least version that will do, and the remedy if the broker has none. */
  readonly needs?: { readonly version: number; readonly remedy: string } | undefined
}

export interface CallTimes {
  readonly notBeforeMs: number
  readonly deadlineMs: number
}

interface Waiting extends BrokerCall<unknown, Throttled>, CallTimes {
  readonly sinceMs: number
  readonly answer: Done
  reply: Reply<Throttled> | null
}

/** The calls that wait for a connection or for their reply. */
export class BrokerCalls {
  readonly #runtime: Runtime
  readonly #brokers: Brokers
  readonly #checks: IdChecks
  readonly #calls: TimedCalls
  readonly #unsent = new Set<Waiting>()

  constructor(runtime: Runtime, brokers: Brokers, checks: IdChecks) {
    this.#runtime = runtime
    this.#brokers = brokers
    this.#checks = checks
    this.#calls = new TimedCalls(runtime.scheduler)
  }

  get size(): number {
    return this.#calls.size
  }

  add<Request, Response extends Throttled>(
    call: BrokerCall<Request, Response>,
    times: CallTimes,
    done: (result: Reply<Response> | ProducerError) => void,
  ): void {
    const nowMs = this.#runtime.host.nowMs()
    const settle: Done = (error) => {
      this.#unsent.delete(waiting)
      done(error ?? (waiting.reply as Reply<Response>))
    }
    const answer = this.#calls.add(times.deadlineMs - nowMs, settle, () => this.#silence(waiting))
    const waiting: Waiting = { ...call, ...times, sinceMs: Math.max(nowMs, times.notBeforeMs), answer, reply: null }
    this.#unsent.add(waiting)
  }

  pump(): void {
    const { scheduler } = this.#runtime
    for (const call of this.#unsent) {
      const connection = scheduler.nowMs < call.notBeforeMs ? null : this.#connectionFor(call)
      const atMs = Math.max(call.notBeforeMs, connection?.throttledUntilMs ?? -NEVER)
      if (scheduler.nowMs < atMs) scheduler.pumpBy(atMs)
      else if (connection !== null && this.#checks.passes(connection)) this.#send(call, connection)
    }
  }

  failAll(error: ProducerError): void {
    this.#calls.failAll(error)
  }

  /** Fails the call if a dial that was made for it has failed. */
  #connectionFor({ to, sinceMs, answer }: Waiting): Connection | null {
    const brokers = this.#brokers
    if (to === undefined) {
      const connection = brokers.anyConnection(true)
      if (connection === null && brokers.allFailedSince(sinceMs) && brokers.lastFault) answer(brokers.lastFault)
      return connection
    }
    const channel = brokers.learn(to, null)?.normal
    if (channel === undefined) {
      const message = `The cluster gives no address for broker ${to.nodeId}. It is probably starting.`
      answer(new ProducerError('CONNECTION_FAILED', message, { retriable: true }))
    } else if ((channel.dialFailedAtMs ?? -NEVER) >= sinceMs && channel.lastFault !== null) answer(channel.lastFault)
    else return channel.demand()
    return null
  }

  #send(call: Waiting, connection: Connection): void {
    const { api, needs } = call
    const version = connection.versionOf(api)
    if (version === null || version < (needs?.version ?? 0)) {
      call.answer(unsupported(connection.node, api, needs?.remedy ?? 'Use a broker that has this request.'))
      return
    }
    this.#unsent.delete(call)
    connection.send(api, version, call.request, (response) => {
      if (response instanceof ProducerError) return call.answer(response)
      // Asked again, another broker may know better.
      if (call.to === undefined && call.notBeforeMs > 0) this.#brokers.passOver(connection)
      call.reply = { response, broker: connection.node.label, versionOf: (other) => connection.versionOf(other) }
      call.answer(null)
    })
  }

  #silence({ api, to }: Waiting): ProducerError {
    const node = this.#brokers.byId.get(to?.nodeId ?? -1)?.normal.node
    const cause = this.#brokers.lastFault ?? undefined
    const advice = cause?.message ?? 'It may be overloaded, paused or cut off.'
    const message = `${node ? `Broker ${node.label}` : 'The cluster'} did not answer a ${api.name} request in time. ${advice}`
    return node
      ? connectionFault(node, message)
      : new ProducerError('CONNECTION_FAILED', message, { retriable: true, cause })
  }
}
