import type { Call, Handler, NoReply } from './apis/call.ts'
import { HANDLERS } from './apis/handlers.ts'
import { offeredBatches } from './apis/produce.ts'
import type { FaultDetail, Faults } from './faults.ts'
import type { CloseListener, ConnectionInfo, RequestLog, SeenRequest } from './requests.ts'
import type { Mechanisms } from './sasl/mechanisms.ts'
import type { SaslSession } from './sasl/session.ts'
import type { Broker } from './state/topology.ts'
import type { World } from './state/world.ts'
import { ByteReader, MalformedBytes } from './wire/bytes.ts'
import { CODE } from './wire/error-codes.ts'
import { type ApiName, encodeResponse, MESSAGES, type RequestBody } from './wire/messages.ts'
import { type Dialect, int16, int32, nullableString, skipTags } from './wire/schema.ts'

/** What every connection of a cluster shares. */
export interface Services {
  readonly world: World
  readonly faults: Faults
  readonly log: RequestLog
  readonly mechanisms: Mechanisms
  readonly closeListeners: Set<CloseListener>
  /** Told of each request as soon as it has been acted on, whether or not its answer will arrive. */
  readonly witness?: (request: SeenRequest, response: object | NoReply, fault: FaultDetail) => void
}

/** The connection, as one request sees it. An exchange ends in `resume`, `close`, `reset` or `mute`. */
export interface Channel {
  readonly services: Services
  readonly broker: Broker
  readonly info: ConnectionInfo
  readonly sasl: SaslSession
  /** The client's address, as Java prints it. */
  readonly clientHost: string
  send(frame: Buffer): void
  /** Goes on to the next request. */
  resume(): void
  close(reason: string): void
  reset(reason: string): void
  mute(): void
  complain(fault: string): void
}

const CLASSIC: Dialect = { version: 0, flexible: false }
const NO_FAULT: FaultDetail = {}

/** Takes one frame from its decoding to its reply, by way of whatever fault is planned for it. */
export function exchange(channel: Channel, frame: Buffer): void {
  const { world, log, faults, witness } = channel.services
  let request: SeenRequest
  try {
    request = decode(channel, frame)
  } catch (thrown) {
    if (!(thrown instanceof MalformedBytes)) throw thrown
    channel.complain(thrown.message)
    channel.close(`it sent ${thrown.message}`)
    return
  }
  log.add(request)
  const fault = faults.faultFor(request) ?? NO_FAULT
  const after = (delayMs: number | undefined, task: () => void): void =>
    delayMs ? void world.environment.startTimer(delayMs, task) : task()
  const afterHold = (holds: boolean, task: () => void): void => (holds && fault.hold ? fault.hold(once(task)) : task())

  const act = (): void => {
    if (!channel.broker.running) channel.reset('the broker was stopped')
    else if (fault.drop && !fault.store) drop(channel, fault.drop)
    else if (!isServed(world, request)) refuseApiVersions(channel, request)
    else {
      const client = { clientId: request.clientId ?? '', clientHost: channel.clientHost }
      const complain = (text: string): void => channel.complain(text)
      const call: Call = {
        world,
        complain,
        client,
        broker: channel.broker,
        version: request.version,
        fault,
        sasl: channel.sasl,
      }
      const handler = HANDLERS[request.api] as Handler<ApiName>
      handler(request.body, call, (response) => {
        witness?.(request, response, fault)
        after(fault.replyDelayMs, () => afterHold(fault.store === true, () => finish(response)))
      })
    }
  }
  const finish = (response: object | NoReply): void => {
    if (fault.drop) drop(channel, fault.drop)
    else if (response === 'close') channel.close(whyUnanswered(request))
    else if (response === 'hang') channel.mute()
    else if (response === 'nothing') after(fault.throttleMs, () => channel.resume())
    else {
      // Before KIP-219 a broker throttled by answering late; since, it answers at once and stops reading.
      const answersLate = world.settings.profile.release < 2
      after(answersLate ? fault.throttleMs : 0, () => {
        channel.send(encode(world, request, response, fault))
        if (channel.sasl.hasFailed) channel.close('its login failed')
        else after(answersLate ? 0 : fault.throttleMs, () => channel.resume())
      })
    }
  }
  after(fault.delayMs, () => afterHold(!fault.store, act))
}

function whyUnanswered(request: SeenRequest): string {
  if (request.api === 'Produce' && request.body.acks === 0)
    return 'a write with acks=0 failed, and has no reply to say so'
  return `it sent ${request.api} v${request.version} with content that the version does not allow`
}

function once(task: () => void): () => void {
  let hasRun = false
  return () => {
    if (hasRun) return
    hasRun = true
    task()
  }
}

function drop(channel: Channel, how: 'disconnect' | 'silence'): void {
  if (how === 'disconnect') channel.close('a planned fault struck')
  else channel.mute()
}

function isServed({ settings }: World, { api, version }: { api: ApiName; version: number }): boolean {
  const { key, versions } = MESSAGES[api]
  const offered = settings.apis.get(key)
  return !!offered && version >= Math.max(offered.min, versions[0]) && version <= Math.min(offered.max, versions[1])
}

function decode(channel: Channel, frame: Buffer): SeenRequest {
  const { world } = channel.services
  const from = new ByteReader(frame)
  const key = int16.read(from, CLASSIC)
  const version = int16.read(from, CLASSIC)
  const correlationId = int32.read(from, CLASSIC)
  const clientId = nullableString.read(from, CLASSIC)
  const api = world.settings.apis.get(key)?.name
  if (api === undefined) throw new MalformedBytes(`API key ${key}, which is not offered`)
  const objection = channel.sasl.objectionTo(api)
  if (objection) throw new MalformedBytes(objection)

  const message = MESSAGES[api]
  let body: unknown
  if (isServed(world, { api, version })) {
    const flexible = version >= message.flexibleFrom
    if (flexible) skipTags(from)
    body = message.request.read(from, { version, flexible })
    // Kafka lets these pass, but they are always a client's bug.
    if (from.remaining > 0) channel.complain(`${from.remaining} bytes after the end of ${api} v${version}`)
  } else if (api === 'ApiVersions') body = message.request.read(from, CLASSIC)
  else throw new MalformedBytes(`${api} v${version}, which is not served`)

  return {
    api,
    version,
    correlationId,
    clientId,
    broker: channel.broker.id,
    connection: channel.info,
    sizeBytes: frame.length,
    atMs: world.environment.nowMs(),
    body,
    batches: api === 'Produce' ? offeredBatches(world, body as RequestBody<'Produce'>) : [],
  } as SeenRequest
}

function encode(
  world: World,
  { api, version, correlationId }: SeenRequest,
  response: object,
  fault: FaultDetail,
): Buffer {
  // An edit gets a copy, because a response may share objects with the cluster's state.
  const body = { ...(fault.editReply ? structuredClone(response) : response), throttleMs: fault.throttleMs }
  fault.editReply?.(body)
  const dialect = { version, flexible: version >= MESSAGES[api].flexibleFrom, unknownTags: world.settings.unknownTags }
  const frame = encodeResponse(api, correlationId, body, dialect)
  return fault.editBytes ? fault.editBytes(frame) : frame
}

/** The one refusal of a version that keeps the connection. It is laid out as v0, whatever was asked. */
function refuseApiVersions(channel: Channel, { correlationId }: SeenRequest): void {
  const { profile, apis } = channel.services.world.settings
  if (profile.resetsOnUnknownApiVersions) {
    channel.reset('it sent a version of ApiVersions that this profile does not know')
    return
  }
  const own = profile.release >= 2.4 ? [apis.get(MESSAGES.ApiVersions.key)] : []
  channel.send(
    encodeResponse('ApiVersions', correlationId, { errorCode: CODE.UNSUPPORTED_VERSION, apis: own }, CLASSIC),
  )
  channel.resume()
}
