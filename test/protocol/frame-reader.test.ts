import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { FrameReader, type FrameReaderOptions, ProtocolError } from '../../protocol/frame.ts'
import { largestAllocation } from './allocations.ts'

function frameOf(correlationId: number, bodyBytes: number): Buffer {
  const frame = Buffer.alloc(8 + bodyBytes, `body ${correlationId}`)
  frame.writeInt32BE(4 + bodyBytes, 0)
  frame.writeInt32BE(correlationId, 4)
  return frame
}

/** A reader that expects ids from 0, and the frames that it has delivered. */
function collecting(options: Partial<FrameReaderOptions> = {}) {
  const frames: string[] = []
  const reader = new FrameReader({
    maxFrameBytes: 65536,
    expects: (id) => id === frames.length,
    onFrame: (frame, id) => frames.push(`${id}:${frame.toString('hex')}`),
    ...options,
  })
  return { reader, frames }
}

/** Feeds `stream` in pieces of these sizes, through one buffer that is overwritten after each. */
function feed(reader: FrameReader, stream: Uint8Array, sizes: number[]): void {
  const reused = new Uint8Array(Math.max(...sizes) + 8)
  for (let at = 0, turn = 0; at < stream.length; turn++) {
    const piece = stream.subarray(at, at + sizes[turn % sizes.length])
    reused.fill(0xff).set(piece)
    reader.feed(reused, piece.length)
    at += piece.length
  }
}

const pieceSizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 30_000 })), {
  minLength: 1,
})

test('frames come out whole and in order however the stream is cut, one byte at a time included', () => {
  const bodySizes = fc.array(fc.oneof(fc.nat(10), fc.nat(12_000)), { maxLength: 5 })
  const property = fc.property(bodySizes, pieceSizes, (bodies, sizes) => {
    const sent = bodies.map((bodyBytes, id) => frameOf(id, bodyBytes))
    const { reader, frames } = collecting()
    feed(reader, Buffer.concat(sent), sizes)
    assert.equal(
      frames,
      sent.map((frame, id) => `${id}:${frame.toString('hex', 4)}`),
    )
  })
  fc.assert(property, { seed: 1, numRuns: 200, examples: [[[0, 9000, 1, 0], [1]]] })
})

test('a frame that lies within one read is not copied', () => {
  const chunk = new Uint8Array(frameOf(0, 10))
  const buffers: unknown[] = []
  collecting({ onFrame: (frame) => buffers.push(frame.buffer) }).reader.feed(chunk)
  assert.is(buffers[0], chunk.buffer)
})

const STRANGERS: [string, Buffer, RegExp][] = [
  ['a TLS alert', Buffer.from('15030300020250', 'hex'), /TLS alert.*Set the tls option/],
  ['a TLS handshake', Buffer.from('160301007a02', 'hex'), /expects TLS/],
  ['HTTP', Buffer.from('HTTP/1.1 400 Bad Request\r\n'), /in HTTP/],
  ['bare HTML', Buffer.from('<!DOCTYPE HTML>'), /in HTTP/],
  ['SSH', Buffer.from('SSH-2.0-OpenSSH_9.6\r\n'), /in SSH/],
  ['other text', Buffer.from('-ERR unknown command\r\n'), /with text \("-ERR"\).*not a Kafka broker/],
  ['a huge length', Buffer.from('7fffffff', 'hex'), /2147483647 bytes, over the limit of 65536/],
  ['a negative length', Buffer.from('fffffffe00000000', 'hex'), /over the limit/],
  ['zeros', Buffer.alloc(16), /too short/],
  ['garbage after a likely length', Buffer.from('0000ffff00000009', 'hex'), /correlation id 9/],
]

for (const [what, bytes, cause] of STRANGERS) {
  test(`a peer that answers with ${what} is named at once`, () => {
    for (const size of [1, 100]) {
      const isNamed = (error: Error) => error instanceof ProtocolError && cause.test(error.message)
      assert.throws(() => feed(collecting().reader, bytes, [size]), isNamed)
    }
  })
}

test('a limit raised by the first frame holds for the next in the same read', () => {
  let delivered = 0
  const onFrame = () => {
    delivered++
    reader.maxFrameBytes = 104
  }
  const { reader } = collecting({ maxFrameBytes: 10, expects: () => true, onFrame })
  assert.throws(() => reader.feed(Buffer.concat([frameOf(0, 6), frameOf(1, 100), frameOf(2, 101)])), /limit of 104/)
  assert.is(delivered, 2)
})

test('nothing is delivered after a stop, or after an error', () => {
  let delivered = 0
  const onFrame = () => {
    delivered++
    stopped.stop()
  }
  const stopped = collecting({ expects: () => true, onFrame }).reader
  stopped.feed(Buffer.concat([frameOf(0, 1), frameOf(1, 1)]))
  assert.is(delivered, 1)

  const { reader, frames } = collecting()
  assert.throws(() => reader.feed(frameOf(5, 1)), /correlation id 5/)
  reader.feed(frameOf(0, 1))
  assert.equal(frames, [])
})

test('memory follows the bytes that arrive, not the length that is claimed', () => {
  const start = frameOf(0, 20_000)
  start.writeInt32BE(100_000_000)
  const largest = largestAllocation(() => feed(collecting({ maxFrameBytes: 2 ** 30 }).reader, start, [1000]))
  assert.ok(largest >= start.length && largest <= 2 * start.length, `${largest} bytes`)
})

test('any stream gives frames or a ProtocolError, and the same however it is cut', () => {
  const part = fc.oneof(
    fc.uint8Array(),
    fc.nat(40).map((bodyBytes) => frameOf(0, bodyBytes)),
  )
  const property = fc.property(fc.array(part), pieceSizes, (parts, sizes) => {
    const [whole, cut] = [[10_000], sizes].map((pieces) => {
      const { reader, frames } = collecting({ expects: (id) => id === 0 })
      try {
        feed(reader, Buffer.concat(parts), pieces)
      } catch (error) {
        assert.instance(error, ProtocolError)
        frames.push(error.message)
      }
      return frames
    })
    assert.equal(cut, whole)
  })
  fc.assert(property, { seed: 1, numRuns: 1000 })
})

test.run()
