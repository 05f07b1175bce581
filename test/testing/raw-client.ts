import crc32c from 'crc-32/crc32c.js'
import type { Connection } from '../../lib/testing/connection.ts'
import { ByteReader, ByteWriter } from '../../lib/testing/wire/bytes.ts'
import { CODE } from '../../lib/testing/wire/error-codes.ts'
import { type ApiName, MESSAGES, type Messages, type RequestBody } from '../../lib/testing/wire/messages.ts'
import { type Draft, int16, int32, nullableString, skipTags, type ValueOf } from '../../lib/testing/wire/schema.ts'
import { EPOCH_MS } from '../support/virtual-clock.ts'
import type { VirtualCluster } from '../support/virtual-cluster.ts'
import { virtualWorld, type WorldOptions } from '../support/virtual-world.ts'

type Response<Api extends ApiName> = ValueOf<Messages[Api]['response']>

const CLASSIC = { version: 0, flexible: false }

export function nameOf(errorCode: number): string | undefined {
  return Object.entries(CODE).find(([, code]) => code === errorCode)?.[0]
}

export function requestFrame<Api extends ApiName>(api: Api, version: number, body: Draft<RequestBody<Api>>): Buffer {
  const { key, flexibleFrom, request } = MESSAGES[api]
  const out = new ByteWriter()
  out.claim(4)
  int16.write(out, key, CLASSIC)
  int16.write(out, version, CLASSIC)
  int32.write(out, 7, CLASSIC)
  nullableString.write(out, 'raw', CLASSIC)
  if (version >= flexibleFrom) out.unsignedVarint(0)
  request.write(out, body, { version, flexible: version >= flexibleFrom })
  out.bytes.writeInt32BE(out.length - 4)
  return out.finish()
}

export function decodeReply<Api extends ApiName>(api: Api, version: number, frame: Buffer): Response<Api> {
  const flexible = version >= MESSAGES[api].flexibleFrom
  const from = new ByteReader(frame, 8)
  if (flexible && api !== 'ApiVersions') skipTags(from)
  return MESSAGES[api].response.read(from, { version, flexible }) as Response<Api>
}

/** A connection straight into the cluster's core, which answers before `send` returns unless it has to wait. */
export class RawClient {
  readonly replies: Buffer[] = []
  readonly connection: Connection
  state: 'open' | 'closed' | 'reset' = 'open'

  constructor(cluster: VirtualCluster, broker = 1) {
    this.connection = cluster.accept(broker, {
      send: (bytes) => this.replies.push(bytes),
      end: () => Object.assign(this, { state: 'closed' }),
      reset: () => Object.assign(this, { state: 'reset' }),
      setReading() {},
    })
  }

  send<Api extends ApiName>(api: Api, version: number, body: Draft<RequestBody<Api>>): void {
    this.connection.receive(requestFrame(api, version, body))
  }

  ask<Api extends ApiName>(api: Api, version: number, body: Draft<RequestBody<Api>>): Response<Api> {
    this.send(api, version, body)
    const reply = this.replies.shift()
    if (!reply) throw new Error(`${api} got no reply, and the connection is ${this.state}`)
    return decodeReply(api, version, reply)
  }

  /** Writes one batch to partition 0 of `orders`, and gives that partition's answer. */
  produce(records: Buffer, version = 5, transactionalId: string | null = null) {
    const [answer] = this.ask('Produce', version, produceBody(records, { transactionalId })).topics[0].partitions
    return { ...answer, error: nameOf(answer.errorCode) }
  }
}

export function produceBody(
  records: Buffer | null,
  rest: Draft<RequestBody<'Produce'>> = {},
): Draft<RequestBody<'Produce'>> {
  return { acks: -1, topics: [{ name: 'orders', partitions: [{ records }] }], ...rest }
}

/** A cluster with the one-partition topic `orders`, and a client of broker 1. */
export function connect(options: WorldOptions = {}) {
  const world = virtualWorld({ topics: { orders: 1 }, ...options })
  return { ...world, client: new RawClient(world.cluster) }
}

export interface BatchOptions {
  readonly producerId?: bigint
  readonly producerEpoch?: number
  readonly sequence?: number
  readonly transactional?: boolean
  readonly timestamp?: number
  readonly keys?: readonly (string | null)[]
  readonly codec?: readonly [id: number, compress: (records: Buffer) => Uint8Array]
  /** Changes the batch before its checksum is taken. */
  readonly edit?: (batch: Buffer) => void
}

function writeVarint(out: ByteWriter, value: number): void {
  out.unsignedVarint((value << 1) ^ (value >> 31))
}

export function batchOf(values: readonly string[], options: BatchOptions = {}): Buffer {
  const { producerId = -1n, producerEpoch = 0, sequence = 0, timestamp = EPOCH_MS, codec } = options
  const records = new ByteWriter()
  values.forEach((value, index) => {
    const record = new ByteWriter()
    record.append(Buffer.from([0, 0]))
    writeVarint(record, index)
    for (const text of [options.keys?.[index] ?? null, value]) {
      writeVarint(record, text === null ? -1 : Buffer.byteLength(text))
      record.append(Buffer.from(text ?? ''))
    }
    writeVarint(record, 0)
    writeVarint(records, record.length)
    records.append(record.finish())
  })
  const batch = Buffer.concat([Buffer.alloc(61), codec ? codec[1](records.finish()) : records.finish()])
  batch.writeInt32BE(batch.length - 12, 8)
  batch[16] = 2
  batch[22] = (codec?.[0] ?? 0) | (options.transactional ? 0x10 : 0)
  batch.writeInt32BE(values.length - 1, 23)
  batch.writeBigInt64BE(BigInt(timestamp), 27)
  batch.writeBigInt64BE(BigInt(timestamp), 35)
  batch.writeBigInt64BE(producerId, 43)
  batch.writeInt16BE(producerId < 0n ? -1 : producerEpoch, 51)
  batch.writeInt32BE(producerId < 0n ? -1 : sequence, 53)
  batch.writeInt32BE(values.length, 57)
  options.edit?.(batch)
  batch.writeInt32BE(crc32c.buf(batch.subarray(21)), 17)
  return batch
}

/** A batch of one record from an idempotent producer, whose value is its sequence. */
export function numbered(sequence: number, options: BatchOptions = {}): Buffer {
  return batchOf([String(sequence)], { producerId: 1n, sequence, ...options })
}
