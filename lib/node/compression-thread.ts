// What a compression worker runs. `npm run build:kernels` bundles this file into a string, so that a worker can start
// from any bundle of the library, with no file to find.
import { compressToFrame } from '../../protocol/codecs/frames.ts'
import type { BlockCodec } from '../../protocol/kernels/blocks.ts'
import { Kernel } from '../../protocol/kernels/kernel.ts'

/** Goes to the worker with raw bytes and comes back, in order, with their frame. `buffer` has room for either. */
export interface Parcel {
  readonly codec: BlockCodec
  readonly buffer: ArrayBuffer
  readonly length: number
}

// Node may evaluate the string as a script or as a module, and only this form of import works in both.
import('node:worker_threads').then(({ parentPort }) => {
  const kernel = Kernel.create(0)
  if (kernel === null) process.exit(1)

  parentPort?.on('message', ({ codec, buffer, length }: Parcel) => {
    const bytes = new Uint8Array(buffer)
    const frame = compressToFrame(kernel, codec, bytes, 0, length)
    bytes.set(frame)
    parentPort.postMessage({ codec, buffer, length: frame.length } satisfies Parcel, [buffer])
  })
})
