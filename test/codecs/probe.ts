// Run in a child process: prints what the kernels and a worker make of one sample, and never disposes of the worker.
import { createCompressionOffload } from '../../lib/node/compression-offload.ts'
import { compressInPlace } from '../../protocol/codecs/index.ts'
import { areKernelsInUse, crc32c, createArena } from '../../protocol/kernels/index.ts'

const sample = Buffer.from(process.argv[2].repeat(20_000))

function frameOf(codec: 'lz4' | 'snappy'): string {
  const bytes = Buffer.from(sample)
  return bytes.toString('base64', 0, compressInPlace(codec, undefined, bytes, 0, bytes.length))
}

function report(fromWorker: Uint8Array | null): void {
  clearTimeout(keepAlive)
  const facts = {
    kernels: areKernelsInUse(),
    arena: createArena(1024) !== null,
    crc: crc32c(sample, 0, sample.length),
    lz4: frameOf('lz4'),
    snappy: frameOf('snappy'),
    fromWorker: fromWorker && Buffer.from(fromWorker).toString('base64'),
  }
  console.log(JSON.stringify(facts))
}

const keepAlive = setTimeout(() => {}, 60_000)
if (!createCompressionOffload(1).offload({ codec: 'lz4', level: undefined, bytes: sample }, report)) report(null)
