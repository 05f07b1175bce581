/** The clock and the randomness that the cluster runs on. */
export interface Environment {
  /** Monotonic. */
  nowMs(): number
  /** Whole epoch milliseconds. */
  wallClockMs(): number
  /** Uniform in [0, 1). */
  random(): number
  /** Returns its canceller. */
  startTimer(delayMs: number, task: () => void): () => void
}

/** The cluster's end of one connection. None of these may call back before it returns. */
export interface Transport {
  send(bytes: Buffer): void
  /** Closes after what was sent. */
  end(): void
  /** Closes at once, with a reset. */
  reset(): void
  /** While `false`, the peer's bytes should back up. */
  setReading(reading: boolean): void
  /** The client's IP address. */
  readonly remoteAddress?: string
  /** The name that the client asked for in its TLS handshake. */
  readonly servername?: string
  /** The common name in the client's certificate. */
  readonly clientCertificateName?: string
}

/** 32 hexadecimal digits. */
export function randomHex(environment: Environment): string {
  let hex = ''
  while (hex.length < 32)
    hex += Math.floor((1 + environment.random()) * 2 ** 32)
      .toString(16)
      .slice(1)
  return hex
}
