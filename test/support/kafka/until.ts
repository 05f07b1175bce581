import { setTimeout as delay } from 'node:timers/promises'

const POLL_INTERVAL_MS = 25

/** Polls another process's state until `probe` gives something truthy. An error from `probe` ends the wait. */
export async function until<T>(
  what: string,
  probe: () => T | false | undefined | Promise<T | false | undefined>,
  timeoutMs = 120_000,
): Promise<T> {
  const deadlineMs = performance.now() + timeoutMs
  for (;;) {
    const found = await probe()
    if (found) return found
    if (performance.now() > deadlineMs) throw new Error(`Waited ${timeoutMs} ms for ${what}`)
    await delay(POLL_INTERVAL_MS)
  }
}
