import { bundle } from '../bundle.ts'
import { forkServer } from '../sink/server-process.ts'

export interface LinkOptions {
  roundTripMs: number
  /**
   * The direction that carries the records. It passes at once through a reused buffer, and the other is held for the
   * whole round trip. Neither end can tell that from half each way, and no record is stored or copied.
   */
  bulk: 'requests' | 'replies'
  /** The most bytes of bulk that one connection carries in a round trip, as under TCP's window. By default no limit. */
  windowBytes?: number
}

/** A proxy in another process that puts distance before ports on loopback. */
export interface Link {
  /** Gives a new port that leads to `targetPort`, which need not be listening yet. */
  route(targetPort: number): Promise<number>
  close(): Promise<void>
}

export async function startLink(nodePath: string, options: LinkOptions): Promise<Link> {
  const { ask, close } = forkServer('link', nodePath, await bundle('link/proxy.ts'), options)
  return { route: ask, close }
}
