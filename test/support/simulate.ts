import type { ProducerOptions } from '../../lib/api/options.ts'
import { HostedProducer } from '../../lib/producer/producer.ts'
import type { HostConditions, VirtualHost } from './virtual-host.ts'
import { type VirtualWorld, virtualWorld, type WorldOptions } from './virtual-world.ts'

export interface SimulationOptions extends WorldOptions {
  /** The producer's options. `brokers` defaults to the cluster's. */
  readonly options?: Partial<ProducerOptions>
  readonly host?: HostConditions
}

export interface Simulation extends VirtualWorld {
  readonly producer: HostedProducer
  /** The host of `producer`. */
  readonly host: VirtualHost
  /** Another producer on a host of its own, with these options over the simulation's. */
  newProducer(options?: Partial<ProducerOptions>, conditions?: HostConditions): HostedProducer
  hostOf(producer: HostedProducer): VirtualHost
}

/** The real producer and the embedded cluster, on a seeded virtual clock and network. Nothing needs closing. */
export function simulate({ options, host: hostConditions, ...worldOptions }: SimulationOptions = {}): Simulation {
  const world = virtualWorld(worldOptions)
  const hosts = new WeakMap<HostedProducer, VirtualHost>()
  const newProducer: Simulation['newProducer'] = (overrides, conditions) => {
    const merged = { brokers: world.cluster.brokers, ...options, ...overrides }
    const host = world.newHost(merged, { ...hostConditions, ...conditions })
    const created = new HostedProducer(merged, () => host)
    hosts.set(created, host)
    return created
  }
  const hostOf = (producer: HostedProducer): VirtualHost => hosts.get(producer) as VirtualHost
  const producer = newProducer()
  return { ...world, producer, host: hostOf(producer), newProducer, hostOf }
}
