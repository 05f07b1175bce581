import type { ProducerIdentity } from '../../../protocol/api/api.ts'
import { INIT_PRODUCER_ID, type InitProducerIdResponse } from '../../../protocol/api/init-producer-id.ts'
import { CLUSTER_AUTHORIZATION_FAILED, NONE } from '../../../protocol/error-codes.ts'
import { ProducerError } from '../../api/errors.ts'
import { Backoff } from '../backoff.ts'
import type { Connection } from '../cluster/connection.ts'
import { unsupported } from '../cluster/handshake.ts'
import { brokerError } from '../cluster/node.ts'
import type { ProducerIdContext, ProducerIdSource, Standing } from './producer-id-source.ts'

const MAX_EPOCH = 32_767
const REMEMBERED_IDS = 16
const OPT_OUT = 'set idempotent: false, and accept that a retry may store a record twice.'

/** The identity of a producer without transactions: an id from any broker, and epochs that it raises by itself (KIP-360). */
export class Idempotence implements ProducerIdSource {
  current: ProducerIdentity | null = null
  lastFault: ProducerError | null = null
  readonly #context: ProducerIdContext
  /** Ids are numbered as they are granted. A fall in standing holds for all up to some number. */
  readonly #grantOf = new WeakMap<ProducerIdentity, number>()
  readonly #recentIds: bigint[] = []
  #lastGrant = 0
  #unconfirmedThrough = 0
  #sharedThrough = 0
  #wanted = false
  #asking = false
  readonly #backoff: Backoff

  constructor(context: ProducerIdContext) {
    this.#context = context
    this.#backoff = new Backoff(context.runtime.scheduler)
  }

  /** Even a repeat under an old id waits for the new one, which may show that the cluster was replaced. */
  isAdmitted(): boolean {
    return this.current !== null
  }

  requestAdmission(): void {
    this.#wanted = this.current === null
  }

  standingOf(identity: ProducerIdentity): Standing {
    const grant = this.#grantOf.get(identity) as number
    if (grant <= this.#sharedThrough) return 'shared'
    return grant <= this.#unconfirmedThrough ? 'unconfirmed' : 'sound'
  }

  successorOf(identity: ProducerIdentity): ProducerIdentity | null {
    if (identity.epoch >= MAX_EPOCH) return null
    const successor = { id: identity.id, epoch: identity.epoch + 1 }
    this.#grantOf.set(successor, this.#grantOf.get(identity) as number)
    return successor
  }

  distrust(identity: ProducerIdentity): void {
    this.#share(this.#grantOf.get(identity) as number)
  }

  continuityBroken(): void {
    this.#unconfirmedThrough = this.#lastGrant
    this.current = null
    this.#context.standingFell()
  }

  clusterReplaced(): void {
    this.#share(this.#lastGrant)
  }

  /** One bump serves every partition that held the old identity. */
  bumpEpoch(identity: ProducerIdentity): void {
    if (identity !== this.current) return
    this.current = this.successorOf(identity)
    this.#context.runtime.host.reached?.(this.current === null ? 'new-producer-id' : 'epoch-bump')
  }

  pump(urgent: boolean): void {
    const { settings } = this.#context.runtime
    if (!this.#wanted || this.#asking || !urgent || this.#backoff.postpones()) return
    const connection = this.#context.brokers.anyConnection(true)
    if (connection === null) return
    // The first id is fetched beside the first metadata, not after it.
    if (this.#context.brokers.continuity.clusterId !== null && !this.#context.checks.passes(connection)) return
    const { node } = connection
    const version = connection.versionOf(INIT_PRODUCER_ID)
    if (version === null) {
      this.#fail(unsupported(node, INIT_PRODUCER_ID, `It cannot drop repeats, so ${OPT_OUT}`), true)
      return
    }
    this.#asking = true
    const request = { transactionalId: null, transactionTimeoutMs: settings.transactionTimeoutMs, current: null }
    connection.send(INIT_PRODUCER_ID, version, request, (response) => this.#take(response, connection))
  }

  #take(response: InitProducerIdResponse | ProducerError, connection: Connection): void {
    this.#asking = false
    if (response instanceof ProducerError) this.#fail(response, false)
    else if (response.errorCode !== NONE) {
      const denied = response.errorCode === CLUSTER_AUTHORIZATION_FAILED
      const remedy = `Grant this principal Write on a topic (before Kafka 2.8, IdempotentWrite on the cluster), or ${OPT_OUT}`
      const error = brokerError(
        connection.node.label,
        'to give a producer id',
        response.errorCode,
        null,
        denied ? remedy : '',
      )
      if (error.retriable) this.#context.brokers.passOver(connection)
      this.#fail(error, !error.retriable)
    } else if (this.#recentIds.includes(response.identity.id)) {
      // No cluster gives one id twice. The next will not be mistaken for one that our batches already carry.
      this.#recentIds.splice(this.#recentIds.indexOf(response.identity.id), 1)
      this.clusterReplaced()
    } else {
      if (this.#recentIds.push(response.identity.id) > REMEMBERED_IDS) this.#recentIds.shift()
      this.current = response.identity
      this.#grantOf.set(this.current, ++this.#lastGrant)
      this.lastFault = null
      this.#wanted = false
      this.#backoff.succeed()
      this.#context.admitted()
    }
  }

  #share(throughGrant: number): void {
    this.#sharedThrough = Math.max(this.#sharedThrough, throughGrant)
    if (throughGrant === this.#lastGrant) this.current = null
    this.#context.standingFell()
  }

  /** Even a final refusal is asked about again for the next record, as a permission can be granted at any time. */
  #fail(error: ProducerError, final: boolean): void {
    this.lastFault = error
    this.#backoff.fail(20)
    if (final) this.#context.refused(error)
  }
}
