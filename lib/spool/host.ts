// The spool reaches the machine only through a host, so a test can give it a disk that fails or a clock that runs fast.
import { createReadStream, statSync, writevSync } from 'node:fs'
import fs from 'node:fs/promises'
import { clearInterval, clearTimeout, monotonicMs, nextTurn, setInterval, setTimeout, sleep } from '../node/timers.ts'
import { lock } from './lock.ts'

const CALLS_PER_CLOCK_READING = 64
let readingMs = 0
let callsLeft = 0

/** Reading the clock is a tenth of an append's cost, so records share a reading until their caller next awaits. */
function wallMs(): number {
  if (callsLeft-- > 0) return readingMs
  callsLeft = CALLS_PER_CLOCK_READING - 1
  readingMs = Date.now()
  Promise.resolve().then(() => {
    callsLeft = 0
  })
  return readingMs
}

export const NODE_HOST = {
  disk: { ...fs, createReadStream, statSync, writevSync, lock },
  clock: { wallMs, monotonicMs, nextTurn, sleep, setTimeout, clearTimeout, setInterval, clearInterval },
}
export type Host = typeof NODE_HOST
export type Disk = Host['disk']
export type Clock = Host['clock']
