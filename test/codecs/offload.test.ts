import type { Worker } from 'node:worker_threads'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import type { CompressionJob } from '../../lib/host.ts'
import { type CompressionOffload, createCompressionOffload } from '../../lib/node/compression-offload.ts'
import { MAX_DEATHS_IN_A_ROW } from '../../lib/node/compression-workers.ts'
import { isCodecAvailable } from '../../protocol/codecs/index.ts'
import { setKernelsEnabled } from '../../protocol/kernels/index.ts'
import { events, noise, ROUTES } from './samples.ts'
import { STRICT_READERS } from './strict-readers.ts'

type Codec = CompressionJob['codec']

const LARGE = events(100_000)
let offload: CompressionOffload
let workers: Worker[] = []
let exits: Promise<unknown>[] = []
let killWorkers = false
let keepAlive: NodeJS.Timeout

function onWorker(worker: Worker): void {
  workers.push(worker)
  exits.push(new Promise((resolve) => worker.once('exit', resolve)))
  // Node announces a worker on the tick after it is made, long before it can have answered.
  if (killWorkers) void worker.terminate()
}

function isTaken(codec: Codec, bytes: Uint8Array): boolean {
  return offload.offload({ codec, level: undefined, bytes }, () => {})
}

/** A copy of the frame, or `null` if the work was lost. */
function compress(codec: Codec, bytes: Uint8Array, level?: number): Promise<Buffer | null> {
  let returned = false
  return new Promise((resolve, reject) => {
    const taken = offload.offload({ codec, level, bytes }, (frame) => {
      if (returned) resolve(frame && Buffer.from(frame))
      else reject(new Error('done was called synchronously'))
    })
    returned = true
    if (!taken) reject(new Error('the job was not taken'))
  })
}

async function assertCompresses(codec: Codec, bytes: Buffer): Promise<void> {
  const frame = await compress(codec, bytes)
  assert.ok(frame && bytes.equals(STRICT_READERS[codec](frame)))
}

test.before.each(async () => {
  // The TypeScript loader may just have started a worker of its own, which Node has yet to announce.
  await new Promise(setImmediate)
  workers = []
  exits = []
  killWorkers = false
  keepAlive = setTimeout(() => {}, 60_000)
  process.on('worker', onWorker)
})

test.after.each(async () => {
  offload.dispose()
  await new Promise(setImmediate)
  await Promise.all(exits)
  process.off('worker', onWorker)
  clearTimeout(keepAlive)
  setKernelsEnabled(true)
})

for (const codec of (['gzip', 'zstd'] as const).filter(isCodecAvailable)) {
  test(`${codec} leaves the main thread above 16 KiB, with no worker`, async () => {
    offload = createCompressionOffload(0)
    assert.not.ok(isTaken(codec, events(16_384)))
    await assertCompresses(codec, events(16_385))
    assert.is(workers.length, 0)
  })

  test(`${codec} in the background keeps its level`, async () => {
    offload = createCompressionOffload(0)
    const [fast, small] = await Promise.all([compress(codec, LARGE, 1), compress(codec, LARGE, 9)])
    assert.ok(fast && small && small.length < fast.length)
  })
}

for (const codec of ['lz4', 'snappy'] as const) {
  test(`${codec} goes to a worker from 64 KiB, and none starts before`, async () => {
    offload = createCompressionOffload(1)
    assert.not.ok(isTaken(codec, events(65_535)))
    await new Promise(setImmediate)
    assert.is(workers.length, 0)
    await assertCompresses(codec, events(65_536))
    assert.is(workers.length, 1)
  })

  test(`a worker gives a whole ${codec} frame for noise, for a huge batch and for bytes in an arena`, async () => {
    offload = createCompressionOffload(1)
    const { bytes, start, end } = ROUTES[0].place(LARGE)
    for (const raw of [noise(70_000), events(3_000_000), bytes.subarray(start, end)]) await assertCompresses(codec, raw)
  })
}

test('with no threads, lz4 stays on the main thread', () => {
  offload = createCompressionOffload(0)
  assert.not.ok(isTaken('lz4', LARGE))
})

test('without WebAssembly, lz4 stays on the main thread', () => {
  offload = createCompressionOffload(1)
  setKernelsEnabled(false)
  assert.not.ok(isTaken('lz4', LARGE))
})

test('many jobs at once each get their own frame, from no more workers than allowed', async () => {
  offload = createCompressionOffload(2)
  const jobs = Array.from({ length: 80 }, (_, index) => events(65_536 + ((index * 7919) % 90_000), index))
  await Promise.all(jobs.map((raw, index) => assertCompresses(index % 3 ? 'lz4' : 'snappy', raw)))
  assert.is(workers.length, 2)
})

test('a dead worker reports its jobs as lost, and its replacement does those that were waiting', async () => {
  offload = createCompressionOffload(1)
  killWorkers = true
  const results = Array.from({ length: 20 }, () => compress('lz4', LARGE))
  process.nextTick(() => {
    killWorkers = false
  })
  const frames = await Promise.all(results)
  assert.is(frames[0], null)
  assert.ok(LARGE.equals(STRICT_READERS.lz4(frames[19] as Buffer)))
  assert.is(workers.length, 2)
})

test('workers that keep dying are given up, and every job is still answered', async () => {
  offload = createCompressionOffload(1)
  killWorkers = true
  const frames = await Promise.all(Array.from({ length: 100 }, () => compress('lz4', LARGE)))
  assert.equal(new Set(frames), new Set([null]))
  assert.is(workers.length, MAX_DEATHS_IN_A_ROW)
  assert.not.ok(isTaken('lz4', LARGE))
})

test('after dispose the workers end, no job is answered and none is taken', async () => {
  offload = createCompressionOffload(1)
  await assertCompresses('lz4', LARGE)
  let answerCount = 0
  assert.ok(offload.offload({ codec: 'lz4', level: undefined, bytes: LARGE }, () => answerCount++))
  offload.dispose()
  await Promise.all(exits)
  assert.is(answerCount, 0)
  assert.not.ok(isTaken('lz4', LARGE) || isTaken('gzip', LARGE))
})

test.run()
