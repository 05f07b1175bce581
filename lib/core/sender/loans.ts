import type { Batch } from '../accumulator/batch.ts'
import type { Connection } from '../cluster/connection.ts'

/** The sockets that are still reading callers' buffers, under `copyValues: false`. */
export class Loans {
  readonly #connections = new Map<Batch, Connection>()

  lend(batch: Batch, connection: Connection): void {
    this.#connections.set(batch, connection)
  }

  end(batch: Batch, connection: Connection): void {
    if (this.#connections.get(batch) === connection) this.#connections.delete(batch)
  }

  /**
   * A caller that has been told of a failure may transfer its buffer. The socket would then write too few bytes, and put
   * every later request out of step. Only closing it takes the buffer back.
   */
  recall(): void {
    if (this.#connections.size === 0) return
    for (const [batch, connection] of this.#connections) {
      const isReturned = batch.borrowed?.isKept || (batch.phase === 'gone' && batch.state !== 'stored')
      if (isReturned) connection.close(null)
    }
  }
}
