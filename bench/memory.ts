import { readFileSync } from 'node:fs'

export const MIB = 2 ** 20

/**
 * A running process's peak resident size, or null where there is no /proc. `getrusage` would not do: on Linux its
 * figure starts at the size of the parent that spawned the process.
 */
export function peakRssMiB(pid: number | undefined): number | null {
  try {
    const kiB = /^VmHWM:\s*(\d+) kB/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]
    return kiB ? Number(kiB) / 1024 : null
  } catch {
    return null
  }
}
