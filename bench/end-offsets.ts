import { once } from 'node:events'
import { connect } from 'node:net'
import { Reader } from '../protocol/reader.ts'
import { Writer } from '../protocol/writer.ts'
import { viewCluster } from '../test/support/kafka/admin.ts'
import { FrameBuffer } from './sink/frame-buffer.ts'

const LIST_OFFSETS = { key: 2, version: 1 }
const LATEST = -1n
const REPLY_LIMIT_MS = 30_000

function encodeRequest(topic: string, partitions: number[]): Uint8Array {
  const out = new Writer(256)
  out.int16(LIST_OFFSETS.key)
  out.int16(LIST_OFFSETS.version)
  out.int32(0)
  out.string('millrace-bench')
  out.int32(-1)
  out.count(1)
  out.string(topic)
  out.count(partitions.length)
  for (const partition of partitions) {
    out.int32(partition)
    out.int64(LATEST)
  }
  return out.finish()[0]
}

/** Null when a partition answers with an error, as a new one does for a moment. */
function sumOfReply(frame: Buffer): number | null {
  const reply = new Reader(frame)
  reply.int32()
  reply.count()
  reply.string()
  let sum = 0
  for (let left = reply.count(); left > 0; left--) {
    reply.int32()
    if (reply.int16() !== 0) return null
    reply.int64()
    sum += reply.int64AsNumber()
  }
  return sum
}

async function askLeader(address: string, topic: string, partitions: number[]): Promise<number | null> {
  const colon = address.lastIndexOf(':')
  const frames = new FrameBuffer()
  const onRead = (count: number): boolean => {
    frames.advance(count, (frame) => socket.emit('reply', Buffer.from(frame)))
    return true
  }
  const socket = connect({
    host: address.slice(0, colon),
    port: Number(address.slice(colon + 1)),
    onread: { buffer: () => frames.room(), callback: onRead },
  })
  socket.write(encodeRequest(topic, partitions))
  try {
    return sumOfReply((await once(socket, 'reply', { signal: AbortSignal.timeout(REPLY_LIMIT_MS) }))[0])
  } finally {
    socket.destroy()
  }
}

/** The sum of a topic's end offsets, from each partition's leader, or null if one of them cannot say yet. */
export async function sumOfEndOffsets(seeds: string[], topic: string): Promise<number | null> {
  const { brokers, partitions } = await viewCluster(seeds, topic)
  if (partitions.length === 0 || partitions.some(({ leader }) => !brokers.has(leader))) return null
  let total = 0
  for (const [id, address] of brokers) {
    const led = partitions.filter(({ leader }) => leader === id).map(({ partition }) => partition)
    const sum = led.length > 0 ? await askLeader(address, topic, led) : 0
    if (sum === null) return null
    total += sum
  }
  return total
}
