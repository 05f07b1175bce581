/** Older breaks than these count as never bridged. */
const MAX_BRIDGEABLE_BREAKS = 64

/** Who must know when the cluster may be another one at the same addresses. */
export interface ContinuityListener {
  /** Nothing shows that the producer id is still ours alone, though nothing says that it is not. */
  continuityBroken(): void
  /** The cluster has another id, or one of its topics got a new id while no connection was there to see it. */
  clusterReplaced(sign: 'cluster-id' | 'topic-id'): void
}

/**
 * A replaced cluster gives out the same producer ids again, and may look just like the old one. What it cannot do is
 * answer on a connection to the old one. So after any connection ends, the cluster counts as the same only once an
 * older connection has answered.
 */
export class Continuity {
  clusterId: string | null = null
  /** The serial of the newest connection to complete its handshake. */
  lastSerial = 0
  readonly #listener: ContinuityListener
  /** The connections up to this serial were open at a loss, and none of them has answered since. */
  #doubtedThrough = 0
  /** For each break that no older connection has bridged by answering later, the last serial before it. Ascending. */
  readonly #breaks: number[] = []
  #lastForgottenBreak = 0

  constructor(listener: ContinuityListener) {
    this.#listener = listener
  }

  /** Returns the connection's serial. */
  connected(): number {
    if (this.#doubtedThrough > 0) {
      this.#doubtedThrough = 0
      if (this.#breaks.push(this.lastSerial) > MAX_BRIDGEABLE_BREAKS)
        this.#lastForgottenBreak = this.#breaks.shift() as number
      this.#listener.continuityBroken()
    }
    return ++this.lastSerial
  }

  answered(serial: number): void {
    if (serial <= this.#doubtedThrough) this.#doubtedThrough = 0
    while (serial <= (this.#breaks.at(-1) ?? -1)) this.#breaks.pop()
  }

  lost(): void {
    this.#doubtedThrough = this.lastSerial
  }

  /** Takes the id of the cluster that is ours from now on. */
  adopt(clusterId: string): void {
    const isOther = this.clusterId !== null && clusterId !== this.clusterId
    this.clusterId = clusterId
    if (isOther) this.#listener.clusterReplaced('cluster-id')
  }

  /** A topic has a new id. The last connection to give the old one had this serial. */
  topicRecreated(confirmedSerial: number): void {
    if (confirmedSerial > (this.#breaks.at(-1) ?? this.#lastForgottenBreak)) this.#listener.continuityBroken()
    else this.#listener.clusterReplaced('topic-id')
  }
}
