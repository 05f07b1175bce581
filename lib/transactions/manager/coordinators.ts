import type { Api, Throttled } from '../../../protocol/api/api.ts'
import { FIND_COORDINATOR, type FindCoordinatorRequest } from '../../../protocol/api/find-coordinator.ts'
import * as Kafka from '../../../protocol/error-codes.ts'
import { ProducerError } from '../../api/errors.ts'
import { Backoff } from '../../core/backoff.ts'
import type { BrokerChannel } from '../../core/cluster/broker-channel.ts'
import { type Brokers, PATIENCE_MS } from '../../core/cluster/brokers.ts'
import type { Connection } from '../../core/cluster/connection.ts'
import { unsupported } from '../../core/cluster/handshake.ts'
import type { IdChecks } from '../../core/cluster/id-checks.ts'
import { brokerError } from '../../core/cluster/node.ts'
import type { Runtime } from '../../core/runtime.ts'

const MOVED: readonly number[] = [Kafka.COORDINATOR_NOT_AVAILABLE, Kafka.NOT_COORDINATOR, Kafka.REQUEST_TIMED_OUT]

const REMEDIES: Readonly<Record<number, string>> = {
  [Kafka.TRANSACTIONAL_ID_AUTHORIZATION_FAILED]: 'Grant this principal Write and Describe on the transactional id.',
  [Kafka.CLUSTER_AUTHORIZATION_FAILED]: 'Grant this principal IdempotentWrite on the cluster.',
  [Kafka.TOPIC_AUTHORIZATION_FAILED]:
    'Grant this principal Write on the topics produced to, and Read on those consumed.',
  [Kafka.GROUP_AUTHORIZATION_FAILED]: 'Grant this principal Read on the consumer group.',
  [Kafka.INVALID_TRANSACTION_TIMEOUT]: "Lower transactionTimeoutMs to the broker's transaction.max.timeout.ms or less.",
  [Kafka.OFFSET_METADATA_TOO_LARGE]:
    "Shorten the checkpoint or metadata, or raise the broker's offset.metadata.max.bytes.",
  [Kafka.ILLEGAL_GENERATION]: 'The group has rebalanced. Abort, and consume again from the committed offsets.',
  [Kafka.UNKNOWN_MEMBER_ID]: 'The consumer has left its group. Abort, and consume again from the committed offsets.',
  [Kafka.FENCED_INSTANCE_ID]: 'Another consumer has joined with this groupInstanceId. Abort, and close this one.',
  [Kafka.COORDINATOR_NOT_AVAILABLE]:
    'If this lasts, check that the cluster has as many brokers as transaction.state.log.replication.factor.',
}

/** One request to a coordinator. */
export interface CoordinatorRequest<Request, Response extends Throttled> {
  readonly to: FindCoordinatorRequest
  readonly api: Api<Request, Response>
  /** The versions that keep the transaction's guarantees. */
  readonly minVersion?: number
  readonly maxVersion?: number
  /** Completes "Broker … refused". */
  readonly what: string
  readonly request: Request
  errorCodeOf(response: Response): number
  succeeded(response: Response, connection: Connection): void
  /** The coordinator will never grant it. */
  refused(error: ProducerError): void
  /** It will be sent again, and this attempt may have taken effect. If `unanswered`, it may yet, at any time. */
  inDoubt?(unanswered: boolean): void
}

/** Finds coordinators and carries one request at a time to them, with the retries that are the same for all. */
export class Coordinators {
  /** A request is out. */
  busy = false
  lastFault: ProducerError | null = null
  readonly #runtime: Runtime
  readonly #brokers: Brokers
  readonly #checks: IdChecks
  /** The transaction's coordinator, and that of the last group used. */
  readonly #known = new Map<string, { key: string; channel: BrokerChannel; failures: number; foundAtMs: number }>()
  /** The connection that last named a coordinator. */
  #informant: Connection | null = null
  readonly #backoff: Backoff

  constructor(runtime: Runtime, brokers: Brokers, checks: IdChecks) {
    this.#runtime = runtime
    this.#brokers = brokers
    this.#checks = checks
    this.#backoff = new Backoff(runtime.scheduler)
  }

  /** Takes the request one step further, if it can now. The caller offers it again in each pump until it is settled. */
  run<Request, Response extends Throttled>(call: CoordinatorRequest<Request, Response>, mayDial: boolean): void {
    const { scheduler } = this.#runtime
    if (this.#backoff.postpones()) return
    const { keyType, key } = call.to
    const known = this.#known.get(keyType)
    if (known?.key !== key || known.channel.retired) {
      this.#find(call, mayDial)
      return
    }
    const connection = mayDial ? known.channel.demand() : known.channel.usable()
    if (connection === null) {
      if (!mayDial) return
      // A coordinator that cannot be reached has probably been replaced.
      scheduler.pumpBy(known.foundAtMs + PATIENCE_MS)
      if (known.channel.failures <= known.failures && scheduler.nowMs < known.foundAtMs + PATIENCE_MS) return
      this.#forget(keyType)
      this.#backOff(known.channel.lastFault ?? this.lastFault)
    } else if (scheduler.nowMs < connection.throttledUntilMs) scheduler.pumpBy(connection.throttledUntilMs)
    else this.#send(call, connection)
  }

  #find(call: Pick<CoordinatorRequest<unknown, Throttled>, 'to' | 'refused'>, mayDial: boolean): void {
    const connection = this.#brokers.anyConnection(mayDial)
    if (connection === null) return
    const { to } = call
    this.#informant = connection
    this.#send(
      {
        to,
        api: FIND_COORDINATOR,
        minVersion: 1,
        what: `to name the coordinator of ${to.keyType === 'group' ? 'group' : 'transactional id'} ${to.key}`,
        request: to,
        errorCodeOf: ({ errorCode }) => errorCode,
        succeeded: (response, { node }) => {
          const channel = this.#brokers.learn(response, node)?.normal
          const foundAtMs = this.#runtime.scheduler.nowMs
          if (channel === undefined)
            this.#backOff(brokerError(node.label, 'to name a coordinator', Kafka.COORDINATOR_NOT_AVAILABLE))
          else this.#known.set(to.keyType, { key: to.key, channel, failures: channel.failures, foundAtMs })
        },
        refused: call.refused,
      },
      connection,
    )
  }

  #send<Request, Response extends Throttled>(
    call: CoordinatorRequest<Request, Response>,
    connection: Connection,
  ): void {
    const version = connection.versionOf(call.api, call.maxVersion)
    if (version === null || version < (call.minVersion ?? 0)) {
      const remedy = `It cannot be asked ${call.what}. Transactions need Kafka 1.0, and group metadata with offsets 2.5.`
      call.refused(unsupported(connection.node, call.api, remedy))
      this.#runtime.scheduler.requestPump()
      return
    }
    if (!this.#checks.passes(connection)) return
    this.busy = true
    connection.send(call.api, version, call.request, (response) => {
      this.busy = false
      const errorCode = response instanceof ProducerError ? null : call.errorCodeOf(response)
      if (errorCode === Kafka.NONE) {
        if (call.api.key !== FIND_COORDINATOR.key) {
          this.#backoff.succeed()
          this.lastFault = null
        }
        call.succeeded(response as Response, connection)
        return
      }
      const error =
        errorCode === null
          ? (response as ProducerError)
          : brokerError(connection.node.label, call.what, errorCode, null, REMEDIES[errorCode])
      if (errorCode !== null && !Kafka.isRetriable(errorCode)) {
        call.refused(error)
        return
      }
      call.inDoubt?.(errorCode === null)
      if (errorCode === Kafka.NOT_COORDINATOR && connection !== this.#informant) this.#brokers.refusedWrites(connection)
      if (errorCode === null || MOVED.includes(errorCode)) this.#forget(call.to.keyType)
      // The previous transaction takes only milliseconds to complete.
      this.#backOff(error, errorCode === Kafka.CONCURRENT_TRANSACTIONS ? 1 : 10)
    })
  }

  /** Whoever named that coordinator may be behind the times, so another broker is asked next. */
  #forget(keyType: string): void {
    this.#known.delete(keyType)
    if (this.#informant !== null) this.#brokers.passOver(this.#informant)
    this.#informant = null
  }

  #backOff(fault: ProducerError | null, baseMs?: number): void {
    this.lastFault = fault
    this.#backoff.fail(baseMs)
    this.#runtime.scheduler.pumpBy(this.#backoff.untilMs)
  }
}
