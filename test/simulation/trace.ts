import { inspect } from 'node:util'
import type { SeenRequest } from '../../lib/testing/requests.ts'
import { errorName } from '../../protocol/error-codes.ts'
import { idsOf } from './logs.ts'

/** Takes one line of a replay. */
export type Trace = (line: string) => void

export function show(value: unknown): string {
  return inspect(value, { depth: 6, breakLength: Infinity, compact: true })
}

function heading({ clientId, broker, connection, api, correlationId }: SeenRequest, arrow: string): string {
  return `${clientId} ${arrow} broker ${broker}, connection ${connection.id}: ${api} ${correlationId}`
}

export function showRequest(request: SeenRequest): string {
  const batches = request.batches.map((batch) => {
    const { topic, partition, producerId, epoch, sequence } = batch
    const ids = idsOf(batch).map((id) => `#${id}`)
    return `${topic}/${partition} id ${producerId} epoch ${epoch} sequence ${sequence} [${ids.join(' ')}]`
  })
  const isCoordinated = 'producerId' in request.body
  return `${heading(request, '→')} ${isCoordinated ? show(request.body) : batches.join('; ')}`
}

/** Only the fields that decide what the producer does next. */
export function showReply(request: SeenRequest, body: unknown): string {
  const facts: string[] = []
  const visit = (value: unknown): void => {
    if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return
    for (const [name, field] of Object.entries(value)) {
      if (name === 'errorCode' && field !== 0) facts.push(errorName(field))
      else if (
        /^(partition|baseOffset|offset|highWatermark|leader|leaderEpoch|producerId|producerEpoch|nodeId)$/.test(name)
      )
        facts.push(`${name} ${field}`)
      else visit(field)
    }
  }
  visit(body)
  return `${heading(request, '←')} ${facts.join(', ')}`
}
