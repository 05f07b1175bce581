// Processes that hold a spool, on the virtual clock, network and disk.
import type { Producer, ProducerOptions } from '../../../lib/index.ts'
import type { Host } from '../../../lib/spool/host.ts'
import type { Spool, SpoolOptions } from '../../../lib/spool/index.ts'
import { openOn } from '../../../lib/spool/spool.ts'
import { type SimulationOptions, simulate } from '../../support/simulate.ts'
import { seededRandom } from '../../support/virtual-clock.ts'
import { VirtualDisk } from './virtual-disk.ts'

const FOR_EVER_MS = 1e13

export interface SpoolProcess {
  readonly producer: Producer
  readonly opened: Promise<Spool>
  isAlive(): boolean
  /** `kill -9`. What it has sent may still arrive. */
  kill(): void
}

export function spoolWorld(options: SimulationOptions = {}) {
  const simulation = simulate({ autoCreateTopics: false, ...options })
  const { clock, newProducer, hostOf } = simulation
  const disk = new VirtualDisk(clock, seededRandom((options.seed ?? 1) + 0.5e9))

  function start(
    spoolOptions: Partial<SpoolOptions> = {},
    producerOptions: Partial<ProducerOptions> = {},
  ): SpoolProcess {
    const producer = newProducer(producerOptions) as Producer
    let isAlive = true
    const after = (delayMs: number, task: () => void) => clock.startTimer(delayMs, () => isAlive && task())
    const sleep = (delayMs: number) => new Promise<void>((resolve) => after(delayMs, resolve))
    const setInterval = (task: () => void, delayMs: number) => {
      const repeat = () => {
        timer.cancel = after(delayMs, repeat)
        task()
      }
      const timer = { cancel: after(delayMs, repeat), unref: () => timer }
      return timer
    }
    const clear = (timer?: { cancel(): void }) => timer?.cancel()
    const hostClock = {
      wallMs: () => clock.wallClockMs(),
      monotonicMs: () => clock.nowMs(),
      nextTurn: () => sleep(0.01),
      sleep,
      setTimeout: (task: () => void, delayMs: number) => ({ cancel: after(delayMs, task) }),
      setInterval,
      clearTimeout: clear,
      clearInterval: clear,
    }
    const host = { disk: disk.mount(() => isAlive), clock: hostClock } as unknown as Host
    return {
      producer,
      opened: openOn(host, { dir: '/spool', producer, ...spoolOptions }),
      isAlive: () => isAlive,
      kill() {
        isAlive = false
        hostOf(producer).stall(FOR_EVER_MS)
      },
    }
  }

  /** Starts a process, and runs the clock until its spool is open. */
  async function open(...args: Parameters<typeof start>) {
    const process = start(...args)
    return { ...process, spool: await simulation.runUntil(process.opened) }
  }

  return { ...simulation, disk, start, open }
}

export type SpoolWorld = ReturnType<typeof spoolWorld>
