import type { FaultDetail } from '../faults.ts'
import type { SaslSession } from '../sasl/session.ts'
import type { Client } from '../state/membership.ts'
import type { Partition } from '../state/partition.ts'
import type { Broker } from '../state/topology.ts'
import type { World } from '../state/world.ts'
import { CODE } from '../wire/error-codes.ts'
import type { ApiName, RequestBody, ResponseBody } from '../wire/messages.ts'

/** One request in the hands of one broker. */
export interface Call {
  readonly world: World
  readonly broker: Broker
  readonly version: number
  readonly client: Client
  readonly fault: FaultDetail
  readonly sasl: SaslSession
  /** Adds to the cluster's `protocolErrors`. */
  complain(fault: string): void
}

/** How one item of a request went. */
export interface Outcome {
  readonly errorCode: number
  readonly errorMessage?: string
}

/** What a broker does in place of answering: carry on, close, or never read the connection again. */
export type NoReply = 'nothing' | 'close' | 'hang'

export type Reply<Api extends ApiName> = (response: ResponseBody<Api> | NoReply) => void

/** Calls `reply` once, now or later. */
export type Handler<Api extends ApiName> = (request: RequestBody<Api>, call: Call, reply: Reply<Api>) => void

/** The code of the call's injected error if it covers this place, or else NONE. */
export function injectedError({ fault }: Call, topic = fault.topic, partition = fault.partition): number {
  if (fault.error === undefined || (fault.topic ?? topic) !== topic || (fault.partition ?? partition) !== partition) {
    return CODE.NONE
  }
  return typeof fault.error === 'number' ? fault.error : CODE[fault.error]
}

/** The result of `act`, or the injected error in its place. */
export function unlessInjected<Result extends { errorCode?: number }>(
  call: Call,
  act: () => Result,
  topic?: string,
  partition?: number,
): Result | { errorCode: number } {
  const errorCode = injectedError(call, topic, partition)
  if (errorCode === CODE.NONE) return act()
  if (call.fault.store) act()
  return { errorCode }
}

/** The partition, if the client may use it and it exists, or else an error code. */
export function findPartition({ world }: Call, topic: string, index: number): Partition | number {
  if (world.denied.topic.has(topic)) return CODE.TOPIC_AUTHORIZATION_FAILED
  return world.partition(topic, index) ?? CODE.UNKNOWN_TOPIC_OR_PARTITION
}

/** NONE if the client may read the topic. Fetch and offset commits need that; ListOffsets needs only Describe. */
export function judgeRead({ world }: Call, topic: string): number {
  return world.denied.topicRead.has(topic) ? CODE.TOPIC_AUTHORIZATION_FAILED : CODE.NONE
}

/** As {@link findPartition}, and this broker must lead it. */
export function ledPartition(call: Call, topic: string, index: number): Partition | number {
  const partition = findPartition(call, topic, index)
  return typeof partition === 'number' || partition.leader === call.broker.id ? partition : CODE.NOT_LEADER_OR_FOLLOWER
}

/** NONE if the client may use the key and this broker coordinates it. */
export function judgeCoordinator({ world, broker }: Call, kind: 'group' | 'transactionalId', key: string): number {
  if (world.denied[kind].has(key)) {
    return kind === 'group' ? CODE.GROUP_AUTHORIZATION_FAILED : CODE.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
  }
  if (key === '') return kind === 'group' ? CODE.INVALID_GROUP_ID : CODE.INVALID_REQUEST
  return world.topology.coordinatorOf(key) === broker ? CODE.NONE : CODE.NOT_COORDINATOR
}

/** A response's topics and partitions, in the shape of the request's. */
export function mapPartitions<Asked, Answered>(
  topics: readonly { name: string; partitions: readonly Asked[] }[],
  answer: (topic: string, asked: Asked) => Answered,
): { name: string; partitions: Answered[] }[] {
  return topics.map(({ name, partitions }) => ({ name, partitions: partitions.map((asked) => answer(name, asked)) }))
}
