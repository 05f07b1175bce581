import type { ProduceResponse } from '../../../protocol/api/produce.ts'
import { errorName, invalidatesMetadata } from '../../../protocol/error-codes.ts'
import type { ProducerError } from '../../api/errors.ts'
import type { ProduceResult } from '../accumulator/batch.ts'
import type { HangUp } from '../accumulator/batch-state.ts'
import type { Brokers } from '../cluster/brokers.ts'
import type { MetadataCache } from '../cluster/metadata-cache.ts'
import type { Node } from '../cluster/node.ts'
import type { Runtime } from '../runtime.ts'
import type { Attempt, ProduceDraft } from './produce-request.ts'
import { readResult, STORED_SOMEWHERE, unanswered, unmentioned } from './produce-result.ts'
import type { ProducerIdSource } from './producer-id-source.ts'

export interface ResponseContext {
  readonly runtime: Runtime
  readonly brokers: Brokers
  readonly metadata: MetadataCache
  /** `null` without idempotence. */
  readonly producerIds: ProducerIdSource | null
}

/** The request was lost with its connection, and may yet be carried out. */
export function takeFault(
  context: ResponseContext,
  draft: ProduceDraft,
  fault: ProducerError,
  hangUp: HangUp | null,
): void {
  for (const attempt of draft.attempts) {
    context.producerIds?.attemptUnanswered?.(attempt.batch)
    context.metadata.want(attempt.sequencer.topicMetadata)
    finish(context.runtime, attempt, unanswered(fault, hangUp ?? undefined))
  }
}

/** Hands each part of a response to its partition. With `acks: 0` there is none, and the request has only left. */
export function takeResponse(
  context: ResponseContext,
  draft: ProduceDraft,
  node: Node,
  response: ProduceResponse | null,
): void {
  if (response !== null) draft.match(response)
  for (const attempt of draft.attempts) {
    if (response === null) finish(context.runtime, attempt, STORED_SOMEWHERE)
    else takeReply(context, attempt, node, draft.version, response)
  }
}

function takeReply(
  { metadata, brokers, runtime }: ResponseContext,
  attempt: Attempt,
  node: Node,
  version: number,
  response: ProduceResponse,
): void {
  const { sequencer, batch, reply } = attempt
  if (reply === null) {
    finish(runtime, attempt, unmentioned(node.label))
    return
  }
  const result = readResult(reply, batch, node.label, version, runtime.settings.transactionalId !== null)
  finish(runtime, attempt, result)
  if (result.kind === 'stored') return
  runtime.metrics.attemptRefused(node, errorName(reply.errorCode))
  // A batch that waits out the lack of a permission must not make those behind it wait too.
  const { kind, error } = result
  if (kind === 'retry' && error.code === 'AUTHORIZATION_FAILED') sequencer.refuseWaiting(error)
  // A leader that has been cut off does not know that it is leader no longer, and gives other errors.
  if (invalidatesMetadata(reply.errorCode) || sequencer.failures > 1) metadata.want(sequencer.topicMetadata)
  if (reply.currentLeader === null) return
  const { leaderId, leaderEpoch } = reply.currentLeader
  const address = response.nodeEndpoints.find(({ nodeId }) => nodeId === leaderId)
  if (address === undefined && !brokers.byId.has(leaderId)) return
  if (!sequencer.topicMetadata.takeHint(sequencer.queue.partition, leaderId, leaderEpoch)) return
  if (address !== undefined) brokers.learn(address, node)
  runtime.host.reached?.('leader-hint')
}

function finish({ metrics, events }: Runtime, { sequencer, batch }: Attempt, result: ProduceResult): void {
  sequencer.finish(batch, result)
  if ((result.kind !== 'retry' && result.kind !== 'out-of-sequence') || batch.phase === 'gone') return
  const { queue, count, attempts } = batch
  metrics.batchRetried(batch)
  events.emit('retry', { topic: queue.topic.name, partition: queue.partition, count, attempts, error: result.error })
  events.log('debug', `Retrying: ${result.error.message}`, {
    ...result.error,
    topic: queue.topic.name,
    partition: queue.partition,
  })
}
