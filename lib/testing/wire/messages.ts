import * as adminMessages from './admin-messages.ts'
import * as brokerMessages from './broker-messages.ts'
import { ByteWriter } from './bytes.ts'
import * as coordinatorMessages from './coordinator-messages.ts'
import { type Dialect, type Draft, int32, type Message, type ValueOf } from './schema.ts'

export type Messages = typeof brokerMessages & typeof coordinatorMessages & typeof adminMessages

/** The name of a Kafka API that the cluster serves. */
export type ApiName = keyof Messages
/** The decoded body of a request. */
export type RequestBody<Api extends ApiName> = ValueOf<Messages[Api]['request']>
/** The body of a response, before it is encoded. */
export type ResponseBody<Api extends ApiName> = Draft<ValueOf<Messages[Api]['response']>>

export const MESSAGES: Record<ApiName, Message<unknown, unknown>> = {
  ...brokerMessages,
  ...coordinatorMessages,
  ...adminMessages,
}
export const API_NAMES = Object.keys(MESSAGES) as ApiName[]

/** A whole frame: size, header and body. */
export function encodeResponse(api: ApiName, correlationId: number, body: object, dialect: Dialect): Buffer {
  const out = new ByteWriter()
  out.claim(4)
  int32.write(out, correlationId, dialect)
  // A client must be able to read this one header before it knows the broker's versions.
  if (dialect.flexible && api !== 'ApiVersions') out.unsignedVarint(0)
  MESSAGES[api].response.write(out, body, dialect)
  out.bytes.writeInt32BE(out.length - 4, 0)
  return out.finish()
}
