// The few admin requests that tests need, at versions every broker from 1.0 has. They share no code with the product,
// and avoid kafkajs, whose timers raise a process warning on Node 24.
import { randomBytes } from 'node:crypto'
import { connect } from 'node:net'
import { until } from './until.ts'

const REQUEST_TIMEOUT_MS = 30_000

/** What `createTopic` can set. */
export interface TopicOptions {
  /** The whole name. By default, `prefix` and a random suffix. */
  name?: string
  prefix?: string
  /** Default 1. */
  partitions?: number
  /** By default the number of brokers, at most 3. */
  replicationFactor?: number
  /** Such as `{ 'cleanup.policy': 'compact' }`. */
  configs?: Record<string, string | number>
}

/** A partition's leader (-1 for none), replicas and in-sync replicas, by node id. */
export interface PartitionState {
  partition: number
  leader: number
  replicas: number[]
  isr: number[]
}

/** One broker's view: addresses by node id, and the partitions of the topic asked for. */
export interface ClusterView {
  brokers: Map<number, string>
  controllerId: number
  partitions: PartitionState[]
}

/** A topic name, transactional id or group id that no other test has. */
export function uniqueName(prefix = 'test'): string {
  return `${prefix}-${randomBytes(6).toString('hex')}`
}

/** Creates a topic and gives its name once every broker knows its leaders. */
export async function createTopic(brokers: string[], options: TopicOptions = {}): Promise<string> {
  const { name = uniqueName(options.prefix), partitions = 1, configs = {} } = options
  const cluster = await viewCluster(brokers)
  const replicas = options.replicationFactor ?? Math.min(3, cluster.brokers.size)
  const settings = Object.entries(configs).map(([key, value]) => [string(key), string(String(value))])
  const topic = [string(name), int32(partitions), int16(replicas), array([]), array(settings)]
  const reply = await request(controller(cluster), 19, 2, [array([topic]), int32(REQUEST_TIMEOUT_MS), Buffer.of(0)])
  reply.int32()
  reply.array(() => {
    const [, code, message] = [reply.string(), reply.int16(), reply.string()]
    if (code !== 0) throw new Error(`Could not create topic ${name}: error ${code} ${message}`)
  })
  for (const address of cluster.brokers.values()) {
    await until(`the leaders of ${name}`, async () => {
      const view = await viewCluster([address], name)
      return view.partitions.filter(({ leader }) => leader >= 0).length === partitions
    })
  }
  return name
}

/** Deletes a topic and waits until no broker lists it. */
export async function deleteTopic(brokers: string[], name: string): Promise<void> {
  const cluster = await viewCluster(brokers)
  const reply = await request(controller(cluster), 20, 1, [array([[string(name)]]), int32(REQUEST_TIMEOUT_MS)])
  reply.int32()
  reply.array(() => {
    const [, code] = [reply.string(), reply.int16()]
    if (code !== 0) throw new Error(`Could not delete topic ${name}: error ${code}`)
  })
  for (const address of cluster.brokers.values()) {
    await until(`${name} to go`, async () => (await viewCluster([address], name)).partitions.length === 0)
  }
}

/** The view of the first of `brokers` that answers. It creates no topic. */
export async function viewCluster(brokers: string[], topic?: string): Promise<ClusterView> {
  const body = [array(topic === undefined ? [] : [[string(topic)]]), Buffer.of(0)]
  let attempt = request(brokers[0], 3, 4, body)
  for (const address of brokers.slice(1)) attempt = attempt.catch(() => request(address, 3, 4, body))
  const reply = await attempt
  reply.int32()
  const nodes = reply.array(() => {
    const [id, host, port] = [reply.int32(), reply.string(), reply.int32(), reply.string()]
    return [id, `${host}:${port}`] as const
  })
  const [, controllerId] = [reply.string(), reply.int32()]
  const topics = reply.array(() => {
    reply.int16()
    reply.string()
    reply.take(1)
    return reply.array(() => {
      const [, partition, leader] = [reply.int16(), reply.int32(), reply.int32()]
      return { partition, leader, replicas: reply.array(reply.int32), isr: reply.array(reply.int32) }
    })
  })
  return { brokers: new Map(nodes), controllerId, partitions: topics.flat().sort((a, b) => a.partition - b.partition) }
}

function controller({ brokers, controllerId }: ClusterView): string {
  return brokers.get(controllerId) ?? [...brokers.values()][0]
}

async function request(address: string, apiKey: number, version: number, body: Buffer[]) {
  const frame = Buffer.concat([int16(apiKey), int16(version), int32(1), string('test-admin'), ...body])
  const colon = address.lastIndexOf(':')
  const socket = connect({ host: address.slice(0, colon), port: Number(address.slice(colon + 1)) })
  socket.setTimeout(REQUEST_TIMEOUT_MS, () => socket.destroy(new Error(`${address} did not answer`)))
  socket.write(Buffer.concat([int32(frame.length), frame]))
  let received = Buffer.alloc(0)
  for await (const chunk of socket) {
    received = Buffer.concat([received, chunk])
    if (received.length >= 8 && received.length >= 4 + received.readInt32BE()) return cursor(received.subarray(8))
  }
  throw new Error(`${address} closed the connection`)
}

/** Reads big-endian fields from `bytes` in order. */
export function cursor(bytes: Buffer) {
  let position = 0
  const advance = (count: number) => {
    position += count
    return position - count
  }
  const take = (count: number) => bytes.subarray(advance(count), position)
  const int16 = () => bytes.readInt16BE(advance(2))
  const int32 = () => bytes.readInt32BE(advance(4))
  return {
    take,
    int16,
    int32,
    int64: () => Number(bytes.readBigInt64BE(advance(8))),
    string: () => take(Math.max(0, int16())).toString(),
    bytes() {
      const length = int32()
      return length < 0 ? null : take(length)
    },
    array: <T>(item: () => T): T[] => Array.from({ length: int32() }, () => item()),
  }
}

function int16(value: number): Buffer {
  return Buffer.of(value >> 8, value)
}

function int32(value: number): Buffer {
  return Buffer.of(value >> 24, value >> 16, value >> 8, value)
}

function string(text: string): Buffer {
  return Buffer.concat([int16(Buffer.byteLength(text)), Buffer.from(text)])
}

function array(items: Buffer[][]): Buffer {
  return Buffer.concat([int32(items.length), ...items.flat()])
}
