/**
 * Everything the engine needs from the world. The engine has no socket, timer, promise or clock of its own, so the
 * same code runs on Node and in a seeded simulation.
 *
 * A host never calls back from inside a call made to it.
 */
export interface Host {
  /** Monotonic. Every deadline is on this clock. */
  nowMs(): number
  /** Epoch milliseconds: for record timestamps, and to notice a freeze that stopped the monotonic clock. */
  wallClockMs(): number
  /** How long the event loop has been idle in all. A host that cannot tell gives `nowMs`, as if it always were. */
  idleMs(): number
  /** How many of the machine's cores were idle, on average, since the last call. The first call gives 0. */
  idleCores(): number
  /** Uniform in [0, 1). */
  random(): number
  /** Runs `task` at the end of this event-loop turn, after the sockets have been read. */
  defer(task: () => void): void
  /** A timer that never keeps the process alive. Returns its canceller. */
  startTimer(delayMs: number, task: () => void): () => void
  /** Whether the process must stay alive for work that is pending. */
  holdProcess(held: boolean): void
  /** Gives the seed addresses, asking the user's function again if there is one. */
  resolveSeeds(done: (result: readonly Address[] | Error) => void): void
  /** Looks the name up afresh and connects. */
  dial(address: Address, events: LinkEvents): Link
  /** `null` without SASL. */
  readonly login: Login | null
  /**
   * Starts compressing `job.bytes` elsewhere, or returns `false` if the caller should do it on the spot. The bytes stay
   * untouched until `done`, which gets `null` if the work was lost.
   */
  offloadCompression(job: CompressionJob, done: (compressed: Uint8Array | null) => void): boolean
  /** Sets, or with `null` withdraws, the warning to print if the process runs out of work before `dispose`. */
  readonly warnAtExit?: (describe: (() => string) | null) => void
  /** Frees what the host holds. Links are destroyed by their owners. */
  dispose(): void
  /** Where a partition's sequences start under a new producer id. Only a test of the wrap at 2^31 sets it. */
  readonly firstSequence?: number
  /** Told of each rare branch taken, so that a simulation can show that it reaches them all. */
  readonly reached?: (branch: RareBranch) => void
}

export type RareBranch =
  | 'epoch-bump'
  | 'new-producer-id'
  | 'split'
  | 'wrap'
  | 'doubt'
  | 'found-in-log'
  | 'absent-from-log'
  | 'suspect-acknowledgement'
  | 'oversize-hang-up'
  | 'sift'
  | 'kept-for-followers'
  | 'renumber'
  | 'leader-hint'
  | 'rebootstrap'
  | 'topic-recreated'
  | 'withdraw'
  | 'connections-changed'
  | 'request-probe'
  | 'batch-probe'

export interface Address {
  readonly host: string
  readonly port: number
}

export interface Link {
  /**
   * Sends the chunks as one write. `released` is called once, when the link no longer reads them, even if it is
   * destroyed first; `written` says whether they were all handed to the operating system.
   */
  write(chunks: readonly Uint8Array[], released: (written: boolean) => void): void
  /** No event follows, and no further byte leaves. */
  destroy(): void
}

export interface LinkEvents {
  /** TCP and TLS are up. */
  opened(): void
  /** The first `length` bytes are valid during the call only. */
  received(bytes: Buffer, length: number): void
  /** The dial failed or the link ended. `fault` is `null` for an orderly close by the peer. */
  closed(fault: Error | null): void
}

export interface Login {
  /** The name sent in SaslHandshake. */
  readonly mechanism: string
  /** Runs the mechanism for one connection. `exchange` carries one message to the broker and its reply back. */
  start(
    address: Address,
    exchange: (message: Uint8Array, reply: (result: Buffer | Error) => void) => void,
    done: (fault: Error | null) => void,
  ): void
}

export interface CompressionJob {
  readonly codec: 'gzip' | 'snappy' | 'lz4' | 'zstd'
  readonly level: number | undefined
  readonly bytes: Uint8Array
}
