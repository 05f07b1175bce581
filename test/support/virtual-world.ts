import type { ProducerOptions } from '../../lib/api/options.ts'
import type { CoreOptions } from '../../lib/testing/options.ts'
import { seededRandom, VirtualClock } from './virtual-clock.ts'
import { VirtualCluster } from './virtual-cluster.ts'
import { type HostConditions, VirtualHost } from './virtual-host.ts'
import { type NetworkConditions, VirtualNetwork } from './virtual-network.ts'

export interface WorldOptions extends CoreOptions {
  /** Default 1. */
  readonly seed?: number
  readonly network?: NetworkConditions
}

export interface VirtualWorld extends Pick<VirtualClock, 'runUntil' | 'advance' | 'sleep'> {
  readonly clock: VirtualClock
  readonly cluster: VirtualCluster
  readonly network: VirtualNetwork
  /** A seeded stream of the test's own. */
  readonly random: () => number
  newHost(options?: Partial<Pick<ProducerOptions, 'brokers' | 'sasl'>>, conditions?: HostConditions): VirtualHost
}

/** A cluster, a network and a clock that do the same for the same seed. */
export function virtualWorld({ seed = 1, network: conditions, ...clusterOptions }: WorldOptions = {}): VirtualWorld {
  // Each part has its own stream, so that one more draw in one does not change the others.
  const seeds = seededRandom(seed)
  const newRandom = (): (() => number) => seededRandom(seeds() * 2 ** 32)
  const clock = new VirtualClock(newRandom())
  const cluster = new VirtualCluster(clusterOptions, clock)
  const network = Object.assign(new VirtualNetwork(clock, cluster, newRandom()), conditions)
  return {
    clock,
    cluster,
    network,
    random: newRandom(),
    runUntil: clock.runUntil.bind(clock),
    advance: clock.advance.bind(clock),
    sleep: clock.sleep.bind(clock),
    newHost: (options, hostConditions) =>
      Object.assign(new VirtualHost(network, { brokers: cluster.brokers, ...options }, newRandom()), hostConditions),
  }
}
