import type { FaultDetail } from '../../lib/testing/faults.ts'
import type { OfferedBatch, SeenRequest } from '../../lib/testing/requests.ts'
import type { ResponseBody } from '../../lib/testing/wire/messages.ts'
import { errorName } from '../../protocol/error-codes.ts'
import type { VirtualWorld } from '../support/virtual-world.ts'
import type { Logs } from './logs.ts'

/** Where and to whom. A field that is absent stands for all. */
export interface Place {
  readonly topic?: string
  readonly partition?: number
  readonly producer?: number
}

export interface Period {
  readonly fromMs: number
  readonly untilMs: number
}

/** Something that really happened, and that may be why a record or a transaction failed. */
export interface Incident extends Place {
  readonly kind: /** A partition no longer knows its producers' sequences. */
    | 'forgotten'
    /** Retention or compaction has taken batches out of a log. */
    | 'hole'
    /** The cluster was replaced, or a topic or the end of a log was lost, which a producer may take for that. */
    | 'loss'
    /** The cluster was replaced. */
    | 'replaced'
    /** The coordinator was made to abort a transaction before its time. */
    | 'early abort'
    /** A broker or a connection began to give useless metadata, and the end of the storm does not mend it. */
    | 'stale for good'
    /** `producer` asked for its transactional id from nothing, which fences any other holder. */
    | 'claim'
    /** `producer` used the first transaction protocol, as it may on any cluster. */
    | 'protocol v1'
    /** A broker acted on a request after its producer had given up on the connection. */
    | 'late request'
    /** A broker closed the connection because the request was too large. */
    | 'hang-up'
    /** A broker answered with an error. */
    | 'error'
  readonly atMs: number
  readonly api?: string
  readonly kafkaCode?: string
  /** A fault put the error in place of the broker's own answer. */
  readonly isInjected?: boolean
  readonly batch?: OfferedBatch
  /** The positions in `batch` of the records that the broker named. */
  readonly culprits?: readonly number[]
}

export function clientIdOf(producer: number): string {
  return `producer-${producer}`
}

export function producerOf({ clientId }: SeenRequest): number {
  return Number(clientId?.split('-')[1])
}

function overlap(one: Place, other: Place): boolean {
  const agree = (field: keyof Place): boolean =>
    one[field] === undefined || other[field] === undefined || one[field] === other[field]
  return agree('topic') && agree('partition') && agree('producer')
}

/** What the cluster did, as opposed to what the plan allowed it to do. Only this can excuse a failure. */
export class History {
  readonly #incidents: Incident[] = []
  readonly #world: VirtualWorld
  readonly #logs: Logs

  constructor(world: VirtualWorld, logs: Logs) {
    this.#world = world
    this.#logs = logs
    world.cluster.setWitness((request, response, fault) => this.#witness(request, response, fault))
  }

  note(incident: Omit<Incident, 'atMs'>): void {
    this.#incidents.push({ ...incident, atMs: this.#world.clock.nowMs() })
  }

  find(kind: Incident['kind'], where: Place & Period): Incident[] {
    return this.#incidents.filter(
      (each) => each.kind === kind && each.atMs >= where.fromMs && each.atMs <= where.untilMs && overlap(each, where),
    )
  }

  has(kind: Incident['kind'], where: Place & Period): boolean {
    return this.find(kind, where).length > 0
  }

  #witness(request: SeenRequest, response: unknown, fault: FaultDetail): void {
    const { api } = request
    if (api === 'ApiVersions') return
    const producer = producerOf(request)
    const isLate = this.#world.network.isAbandoned(request.connection.id)
    if (isLate) this.note({ kind: 'late request', producer, api })
    if (request.api === 'InitProducerId' && request.body.transactionalId !== null && request.body.producerId === -1n) {
      this.note({ kind: 'claim', producer })
    }
    if (api === 'AddPartitionsToTxn' || api === 'AddOffsetsToTxn') this.note({ kind: 'protocol v1', producer })
    for (const batch of request.batches) this.#logs.noteOffer(batch, producer, isLate)
    if (api !== 'Produce') this.#noteErrors(response, { producer, api })
    else if (typeof response === 'object') this.#noteRefusals(request, response as ResponseBody<'Produce'>, fault)
  }

  /** A response lists its partitions in the order of the request's. */
  #noteRefusals(request: SeenRequest, { topics = [] }: ResponseBody<'Produce'>, fault: FaultDetail): void {
    const producer = producerOf(request)
    for (const [index, { errorCode, recordErrors }] of topics.flatMap(({ partitions = [] }) => partitions).entries()) {
      if (!errorCode) continue
      const batch = request.batches[index]
      const { partition } = batch
      // A request may name a deleted topic by its id, which no record can be matched with.
      const topic = this.#world.cluster.topics.includes(batch.topic) ? batch.topic : undefined
      const culprits = recordErrors?.map((error) => error.index as number)
      const kafkaCode = errorName(errorCode)
      const isInjected = fault.error === kafkaCode
      this.note({ kind: 'error', api: 'Produce', kafkaCode, isInjected, producer, topic, partition, batch, culprits })
    }
  }

  #noteErrors(part: unknown, about: Place & { readonly api: string }): void {
    if (typeof part !== 'object' || part === null) return
    const { name, errorCode, topics, partitions, coordinators } = part as Record<string, unknown>
    const here = typeof name === 'string' ? { ...about, topic: name } : about
    if (errorCode) this.note({ kind: 'error', kafkaCode: errorName(errorCode as number), ...here })
    for (const inner of (topics ?? partitions ?? coordinators ?? []) as unknown[]) this.#noteErrors(inner, here)
  }
}
