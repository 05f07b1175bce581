import type { ProducerIdentity } from '../../protocol/api/api.ts'
import { INIT_PRODUCER_ID, type InitProducerIdResponse } from '../../protocol/api/init-producer-id.ts'
import { CLUSTER_AUTHORIZATION_FAILED, NONE } from '../../protocol/error-codes.ts'
import type { Brokers } from '../cluster/brokers.ts'
import { unsupported } from '../cluster/handshake.ts'
import { refusal } from '../cluster/peer.ts'
import { ProducerError } from '../errors.ts'
import type { Runtime } from '../runtime.ts'
import type { Identities, IdentityListener } from './identities.ts'

const MAX_EPOCH = 32_767
const OPT_OUT = 'set idempotent: false, and accept that a retry may store a record twice.'

/** The identity of a producer without transactions: an id from any broker, and epochs that it raises by itself (KIP-360). */
export class Idempotence implements Identities {
  current: ProducerIdentity | null = null
  lastFault: ProducerError | null = null
  readonly #runtime: Runtime
  readonly #brokers: Brokers
  readonly #listener: IdentityListener
  #wanted = false
  #asking = false
  #failures = 0
  #retryAtMs = Number.NEGATIVE_INFINITY

  constructor(runtime: Runtime, brokers: Brokers, listener: IdentityListener) {
    this.#runtime = runtime
    this.#brokers = brokers
    this.#listener = listener
  }

  admits(_queue: unknown, needsCurrent: boolean): boolean {
    if (this.current !== null || !needsCurrent) return true
    this.#wanted = true
    return false
  }

  /** One bump serves every partition that held the old identity. */
  retire(identity: ProducerIdentity): void {
    if (identity !== this.current) return
    const exhausted = identity.epoch >= MAX_EPOCH
    this.#runtime.host.reached?.(exhausted ? 'new-producer-id' : 'epoch-bump')
    this.current = exhausted ? null : { id: identity.id, epoch: identity.epoch + 1 }
  }

  pump(urgent: boolean): void {
    const { scheduler, settings } = this.#runtime
    if (!this.#wanted || this.#asking || !urgent) return
    if (scheduler.nowMs < this.#retryAtMs) {
      scheduler.pumpBy(this.#retryAtMs)
      return
    }
    const connection = this.#brokers.anyConnection(true)
    if (connection === null) return
    const { peer } = connection
    const version = connection.versionOf(INIT_PRODUCER_ID)
    if (version === null) {
      this.#fail(unsupported(peer, INIT_PRODUCER_ID, `It cannot drop repeats, so ${OPT_OUT}`), true)
      return
    }
    this.#asking = true
    const request = { transactionalId: null, transactionTimeoutMs: settings.transactionTimeoutMs, current: null }
    connection.send(INIT_PRODUCER_ID, version, request, (response) => this.#take(response, peer.label))
  }

  #take(response: InitProducerIdResponse | ProducerError, broker: string): void {
    this.#asking = false
    if (response instanceof ProducerError) this.#fail(response, false)
    else if (response.errorCode !== NONE) {
      const denied = response.errorCode === CLUSTER_AUTHORIZATION_FAILED
      const remedy = `Grant this principal Write on a topic (before Kafka 2.8, IdempotentWrite on the cluster), or ${OPT_OUT}`
      const error = refusal(broker, 'to give a producer id', response.errorCode, null, denied ? remedy : '')
      this.#fail(error, !error.retriable)
    } else {
      this.current = response.identity
      this.lastFault = null
      this.#wanted = false
      this.#failures = 0
      this.#listener.admitted()
    }
  }

  /** Even a final refusal is asked about again for the next record, as a permission can be granted at any time. */
  #fail(error: ProducerError, final: boolean): void {
    this.lastFault = error
    this.#retryAtMs = this.#runtime.scheduler.backoffUntilMs(++this.#failures, 20)
    if (final) this.#listener.refused(error)
  }
}
