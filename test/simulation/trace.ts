import { inspect } from 'node:util'
import type { SeenRequest } from '../../lib/testing/requests.ts'
import { recordsOf } from '../../lib/testing/wire/batch.ts'
import { errorName } from '../../protocol/error-codes.ts'
import { idOf } from './logs.ts'

/** Takes one line of a replay. */
export type Trace = (line: string) => void

export function show(value: unknown): string {
  return inspect(value, { depth: 6, breakLength: Infinity, compact: true })
}

function heading({ broker, connection, api, correlationId }: SeenRequest, arrow: string): string {
  return `${arrow} broker ${broker}, connection ${connection.id}: ${api} ${correlationId}`
}

export function showRequest(request: SeenRequest): string {
  const batches = request.batches.map((batch) => {
    const { topic, partition, producerId, epoch, sequence } = batch
    const ids = recordsOf(batch).map(({ value }) => `#${idOf(value)}`)
    return `${topic}/${partition} id ${producerId} epoch ${epoch} sequence ${sequence} [${ids.join(' ')}]`
  })
  const isCoordinated = 'producerId' in request.body
  return `${heading(request, '→')} ${isCoordinated ? show(request.body) : batches.join('; ')}`
}

/** Only the fields that decide what the producer does next. */
export function showReply(request: SeenRequest, body: unknown): string {
  const facts: string[] = []
  const visit = (value: unknown): void => {
    if (typeof value !== 'object' || value === null) return
    for (const [name, field] of Object.entries(value)) {
      if (name === 'errorCode' && field !== 0) facts.push(errorName(field))
      else if (/^(partition|baseOffset|leader|leaderEpoch|producerId|producerEpoch|nodeId)$/.test(name))
        facts.push(`${name} ${field}`)
      else visit(field)
    }
  }
  visit(body)
  return `${heading(request, '←')} ${facts.join(', ')}`
}
