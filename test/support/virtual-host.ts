import type { ProducerOptions } from '../../lib/api/options.ts'
import { parseBrokers } from '../../lib/config/addresses.ts'
import type { Address, CompressionJob, Host, Link, LinkEvents, Login, RareBranch } from '../../lib/host.ts'
import { createMechanism } from '../../lib/sasl/index.ts'
import { compressInPlace } from '../../protocol/codecs/index.ts'
import type { VirtualClock } from './virtual-clock.ts'
import type { VirtualNetwork } from './virtual-network.ts'

/** The fields of a {@link VirtualHost} that a test may set. */
export type HostConditions = Partial<Pick<VirtualHost, 'firstSequence' | 'offloadChance' | 'offloadLossChance'>>

/** The phases of Node's event loop, in order. */
const TIMERS = 0
const SOCKETS = 1
const DEFERRED = 2

const MAX_OFFLOAD_MS = 4

/** One producer's process, on a virtual clock and network. */
export class VirtualHost implements Host {
  readonly login: Login | null
  readonly random: () => number
  firstSequence?: number
  /** How often compression is taken off the spot, to finish up to 4 ms later. */
  offloadChance = 0
  /** How often such work is lost. */
  offloadLossChance = 0
  /** How busy the event loop claims to be. Work takes no virtual time. */
  busyShare = 0
  /** What `idleCores` gives. */
  freeCores = 0
  isProcessHeld = false
  isDisposed = false
  timersStarted = 0
  timersFired = 0
  /** Timers that have neither fired nor been cancelled. */
  timersPending = 0
  /** How often each rare branch was taken. */
  readonly branches = new Map<RareBranch, number>()
  readonly #clock: VirtualClock
  readonly #network: VirtualNetwork
  readonly #brokers: ProducerOptions['brokers']
  /** What came due during a stall, by phase. */
  readonly #backlog: (() => void)[][] = [[], [], []]
  #stalls = 0
  #frozenMs = 0
  #idleMs = 0
  #idleCountedAtMs = 0
  #lastNowMs = 0
  #wallShiftMs = 0

  constructor(network: VirtualNetwork, options: Pick<ProducerOptions, 'brokers' | 'sasl'>, random: () => number) {
    this.#clock = network.clock
    this.#network = network
    this.#brokers = options.brokers
    this.random = random
    this.login = options.sasl === undefined ? null : this.#loginFor(options.sasl)
  }

  /** Blocks the process while the clocks run on. Afterwards timers fire first and sockets are read second. */
  stall(durationMs: number): void {
    this.#stalls++
    this.#clock.startTimer(durationMs, () => {
      if (--this.#stalls > 0) return
      this.#backlog.forEach((tasks, phase) => {
        for (const task of tasks.splice(0)) this.#soon(phase, task)
      })
    })
  }

  /** A stall that the monotonic clock does not see, as when a Lambda is frozen. */
  freeze(durationMs: number): void {
    this.nowMs()
    this.#frozenMs += durationMs
    this.stall(durationMs)
  }

  /** Sets this host's wall clock forward or back. The cluster's stays right. */
  shiftWallClock(shiftMs: number): void {
    this.#wallShiftMs += shiftMs
  }

  nowMs(): number {
    this.#lastNowMs = Math.max(this.#lastNowMs, this.#clock.nowMs() - this.#frozenMs)
    return this.#lastNowMs
  }

  idleMs(): number {
    this.#idleMs += (this.nowMs() - this.#idleCountedAtMs) * (1 - this.busyShare)
    this.#idleCountedAtMs = this.nowMs()
    return this.#idleMs
  }

  idleCores(): number {
    return this.freeCores
  }

  wallClockMs(): number {
    return this.#clock.wallClockMs() + this.#wallShiftMs
  }

  defer(task: () => void): void {
    this.#soon(DEFERRED, task)
  }

  startTimer(delayMs: number, task: () => void): () => void {
    if (!(delayMs >= 0 && delayMs < 2 ** 31)) throw new RangeError(`Node would warn about a timer of ${delayMs} ms`)
    this.timersStarted++
    this.timersPending++
    let isPending = true
    let frozenMs = this.#frozenMs
    const cancel = (): void => {
      if (isPending) this.timersPending--
      isPending = false
      cancelEvent()
    }
    const fire = (): void => {
      if (!isPending) return
      cancel()
      this.timersFired++
      task()
    }
    const due = (): void => {
      const lateMs = this.#frozenMs - frozenMs
      frozenMs = this.#frozenMs
      if (lateMs > 0) cancelEvent = this.#clock.startTimer(lateMs, due)
      else this.#run(TIMERS, fire)
    }
    let cancelEvent = this.#clock.startTimer(delayMs, due)
    return cancel
  }

  holdProcess(held: boolean): void {
    this.isProcessHeld = held
  }

  resolveSeeds(done: (result: readonly Address[] | Error) => void): void {
    const brokers = this.#brokers
    const resolve = async (): Promise<Address[]> =>
      parseBrokers(typeof brokers === 'function' ? await brokers() : brokers)
    const finish = (result: Address[] | Error): void => this.#soon(SOCKETS, () => done(result))
    resolve().then(finish, finish)
  }

  dial(address: Address, events: LinkEvents): Link {
    return this.#network.dial(address, events, (task) => this.#run(SOCKETS, task))
  }

  offloadCompression({ codec, level, bytes }: CompressionJob, done: (compressed: Uint8Array | null) => void): boolean {
    if (this.offloadChance === 0 || this.random() >= this.offloadChance) return false
    const original = Buffer.from(bytes)
    this.#clock.startTimer(this.random() * MAX_OFFLOAD_MS, () => {
      if (this.isDisposed) return
      if (!original.equals(bytes)) throw new Error('a buffer was changed while it was being compressed')
      const end = compressInPlace(codec, level, original, 0, original.length)
      // A result that is no smaller must never be sent, so it need not be a real frame.
      const compressed = end === -1 ? Buffer.alloc(original.length + 16, 0xdd) : original.subarray(0, end)
      const isLost = this.random() < this.offloadLossChance
      this.#run(SOCKETS, () => {
        if (!this.isDisposed) done(isLost ? null : compressed)
        compressed.fill(0xdd)
      })
    })
    return true
  }

  dispose(): void {
    this.isDisposed = true
  }

  readonly reached = (branch: RareBranch): void => {
    this.branches.set(branch, (this.branches.get(branch) ?? 0) + 1)
  }

  #soon(phase: number, task: () => void): void {
    this.#clock.startTimer(0, () => this.#run(phase, task))
  }

  #run(phase: number, task: () => void): void {
    if (this.#stalls > 0) this.#backlog[phase].push(task)
    else task()
  }

  #loginFor(sasl: unknown): Login {
    const mechanism = createMechanism(sasl)
    const start: Login['start'] = ({ host, port }, exchange, done) => {
      let resumeTime = (): void => {}
      const next = (task: () => void): void => {
        this.#soon(SOCKETS, task)
        resumeTime()
      }
      const send = (message: Uint8Array): Promise<Buffer> =>
        new Promise((resolve, reject) => {
          const reply = (result: Buffer | Error): void => {
            // SCRAM derives its key on a real thread, which must take no virtual time.
            if (mechanism.name.startsWith('SCRAM'))
              this.#clock.waitFor(
                new Promise<void>((resume) => {
                  resumeTime = resume
                }),
              )
            if (result instanceof Error) reject(result)
            else resolve(result)
          }
          next(() => exchange(message, reply))
        })
      mechanism.authenticate({ host, port, exchange: send }).then(
        () => next(() => done(null)),
        (fault: Error) => next(() => done(fault)),
      )
    }
    return { mechanism: mechanism.name, start }
  }
}
