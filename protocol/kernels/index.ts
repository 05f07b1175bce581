import { viewOf } from './blocks.ts'
import { Fallback } from './fallback.ts'
import { Kernel } from './kernel.ts'
import { type Checksum, loadCrc32 } from './packages.cjs'

/** Weak, so that an arena and its instance are collected with the last buffer cut from it. */
const arenaKernels = new WeakMap<ArrayBufferLike, Kernel>()
let kernelsEnabled = true
/** Serves all bytes that lie in no arena. */
let shared: Kernel | Fallback | undefined
let ieee: Checksum | undefined

/** The unsigned CRC32C of `bytes[start..end)`. */
export function crc32c(bytes: Uint8Array, start: number, end: number): number {
  return kernelFor(bytes).crc32c(bytes, start, end)
}

/** The unsigned CRC-32 of `bytes[start..end)`, as in zlib. librdkafka's partitioner hashes keys with it. */
export function crc32Ieee(bytes: Uint8Array, start: number, end: number): number {
  ieee ??= loadCrc32()
  return ieee.buf(viewOf(bytes, start, end)) >>> 0
}

/**
 * A zeroed, 64-byte aligned region that the kernels read in place, as they do any view of it. Its pages become
 * resident when first touched. `null` where WebAssembly or that much memory cannot be had.
 *
 * Each arena reserves about 10 GiB of address space for WebAssembly's guard pages, so make few and large ones.
 */
export function createArena(byteLength: number): Buffer | null {
  const kernel = kernelsEnabled ? Kernel.create(byteLength) : null
  if (kernel === null) return null
  arenaKernels.set(kernel.arena.buffer, kernel)
  return kernel.arena
}

/** The fastest implementation that there is for these bytes. */
export function kernelFor(bytes: Uint8Array): Kernel | Fallback {
  return (kernelsEnabled ? arenaKernels.get(bytes.buffer) : undefined) ?? sharedKernel()
}

/** Whether WebAssembly does the work, rather than the JavaScript packages. */
export function areKernelsInUse(): boolean {
  return sharedKernel() instanceof Kernel
}

/** For tests: `false` makes this thread behave as if WebAssembly were missing. */
export function setKernelsEnabled(enabled: boolean): void {
  if (enabled !== kernelsEnabled) shared = undefined
  kernelsEnabled = enabled
}

function sharedKernel(): Kernel | Fallback {
  shared ??= (kernelsEnabled ? Kernel.create(0) : null) ?? new Fallback()
  return shared
}
