import fc from 'fast-check'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { compressToFrame, maxFrameBytes } from '../../protocol/codecs/frames.ts'
import { CODEC_LEVELS, compressInPlace, decompress, isCodecAvailable } from '../../protocol/codecs/index.ts'
import { OUTPUT_BYTES } from '../../protocol/kernels/blocks.ts'
import { kernelFor, setKernelsEnabled } from '../../protocol/kernels/index.ts'
import { loadLz4js } from '../../protocol/kernels/packages.cjs'
import { events, MARGIN_BYTES, MARGIN_FILL, mixedBytes, noise, ROUTES, type Route } from './samples.ts'
import { readLz4Block, STRICT_READERS } from './strict-readers.ts'

type Compressing = keyof typeof STRICT_READERS

const BLOCK_CODECS = ['lz4', 'snappy'] as const
const ZLIB_CODECS = (['gzip', 'zstd'] as const).filter(isCodecAvailable)
const MARGIN = Buffer.alloc(MARGIN_BYTES, MARGIN_FILL)

/** Compresses, checks every promise of `compressInPlace`, and gives the frame's size or -1. */
function compressAndCheck({ place }: Route, codec: Compressing, content: Buffer, level?: number): number {
  const { bytes, start, end } = place(content)
  const newEnd = compressInPlace(codec, level, bytes, start, end)
  assert.ok(MARGIN.equals(bytes.subarray(0, start)) && MARGIN.equals(bytes.subarray(end)), 'the margins are intact')
  if (newEnd === -1) {
    assert.ok(content.equals(bytes.subarray(start, end)), 'bytes that did not shrink are intact')
    return -1
  }
  const frame = bytes.subarray(start, newEnd)
  assert.ok(newEnd < end, 'the frame is smaller')
  assert.ok(content.equals(STRICT_READERS[codec](frame)), 'the strict reader gets the content')
  assert.ok(content.equals(decompress(codec, frame, content.length)), 'decompress gets the content')
  return frame.length
}

/** Ends in a repeat that starts `distanceFromEnd` before the end, and that a greedy search will meet. */
function endingInRepeat(distanceFromEnd: number): Buffer {
  const phrase = noise(distanceFromEnd, 7)
  return Buffer.concat([Buffer.from('.'), phrase, Buffer.alloc(200), phrase])
}

test.after.each(() => setKernelsEnabled(true))

for (const route of ROUTES) {
  for (const codec of BLOCK_CODECS) {
    const on = `(${codec}, ${route.name})`

    test(`any bytes shrink to a frame that a strict reader accepts, or stay as they were ${on}`, () => {
      let shrunkCount = 0
      const property = fc.property(mixedBytes, (content) => {
        if (compressAndCheck(route, codec, content) !== -1) shrunkCount++
      })
      fc.assert(property, { seed: 2, numRuns: 200 })
      assert.ok(shrunkCount > 50 && shrunkCount < 200, 'both outcomes were met')
    })

    test(`even a frame that is not smaller is valid and within its bound ${on}`, () => {
      const tiny = Array.from({ length: 40 }, (_, length) => Buffer.alloc(length))
      for (const content of [...tiny, noise(14), noise(15), noise(270), noise(65_536), noise(131_073)]) {
        const { bytes, start, end } = route.place(content)
        const frame = Buffer.from(compressToFrame(kernelFor(bytes), codec, bytes, start, end))
        assert.ok(frame.length <= maxFrameBytes(content.length))
        assert.ok(content.equals(STRICT_READERS[codec](frame)))
      }
    })

    test(`JSON shrinks to under half, on each side of a block's end and beyond the scratch area ${on}`, () => {
      for (const length of [2000, 65_535, 65_536, 65_537, 65_549, 1_048_576, 2_000_000]) {
        const frameBytes = compressAndCheck(route, codec, events(length))
        assert.ok(frameBytes > 0 && frameBytes < length / 2, `${length} bytes became ${frameBytes}`)
      }
    })

    test(`noise is left as it was ${on}`, () => {
      for (const length of [0, 1, 1000, 1_048_576, 1_500_000])
        assert.is(compressAndCheck(route, codec, noise(length)), -1)
    })

    test(`a block of noise between blocks that shrink is kept ${on}`, () => {
      const content = Buffer.concat([events(65_536), noise(65_536), events(65_536)])
      assert.ok(compressAndCheck(route, codec, content) > 65_536)
    })
  }

  test(`a repeat near the end of an LZ4 block keeps the end-of-block rules (${route.name})`, () => {
    for (let distance = 4; distance <= 20; distance++) {
      assert.ok(compressAndCheck(route, 'lz4', endingInRepeat(distance)) > 0)
    }
  })
}

test('the strict reader refuses the block that lz4js alone makes of such a repeat', () => {
  const content = endingInRepeat(11)
  const block = Buffer.alloc(1000)
  const size = loadLz4js().compressBlock(content, block, 0, content.length, new Uint32Array(65_536))
  assert.throws(() => readLz4Block(block.subarray(0, size)), /no match starts in the last 12 bytes/)
})

test('the frame of any batch up to 1 MiB fits the scratch area', () => {
  assert.ok(maxFrameBytes(1024 * 1024) <= OUTPUT_BYTES)
})

for (const codec of ZLIB_CODECS) {
  test(`any bytes shrink to a valid frame, or stay as they were (${codec})`, () => {
    const property = fc.property(mixedBytes, (content) => void compressAndCheck(ROUTES[0], codec, content))
    fc.assert(property, { seed: 3, numRuns: 40 })
    assert.is(compressAndCheck(ROUTES[0], codec, noise(5000)), -1)
  })

  test(`the highest level gives a smaller frame than the lowest (${codec})`, () => {
    const levels = CODEC_LEVELS[codec]
    assert.ok(levels)
    const highest = compressAndCheck(ROUTES[0], codec, events(50_000), levels.max)
    assert.ok(highest > 0 && highest < compressAndCheck(ROUTES[0], codec, events(50_000), Math.max(levels.min, -5)))
  })

  if (codec !== 'zstd') continue
  test("zstd's negative levels trade size for speed step by step, -1 included", () => {
    const sizes = [1, -1, -2, -50].map((level) => compressAndCheck(ROUTES[0], codec, events(200_000), level))
    assert.ok(
      sizes.every((size, index) => size > (sizes[index - 1] ?? 0)),
      `${sizes}`,
    )
    compressAndCheck(ROUTES[0], codec, events(50_000), CODEC_LEVELS.zstd?.min)
  })
}

for (const codec of [...BLOCK_CODECS, ...ZLIB_CODECS]) {
  test(`decompress refuses a size other than the one put in (${codec})`, () => {
    const bytes = events(5000)
    const frame = bytes.subarray(0, compressInPlace(codec, undefined, bytes, 0, bytes.length))
    assert.is(decompress(codec, frame, 5000).length, 5000)
    assert.throws(() => decompress(codec, frame, 4999))
    assert.throws(() => decompress(codec, frame, 5001))
  })
}

test("the codec 'none' never compresses, and decompresses to a copy", () => {
  const bytes = events(1000)
  assert.is(compressInPlace('none', undefined, bytes, 0, 1000), -1)
  const copy = decompress('none', bytes, 1000)
  bytes.fill(0)
  assert.ok(copy.equals(events(1000)))
})

test.run()
