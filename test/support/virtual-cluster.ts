import type { Connection } from '../../lib/testing/connection.ts'
import { ClusterCore } from '../../lib/testing/core.ts'
import type { Environment, Transport } from '../../lib/testing/environment.ts'
import type { Services } from '../../lib/testing/exchange.ts'
import type { ClusterInspector } from '../../lib/testing/inspector.ts'
import type { CoreOptions } from '../../lib/testing/options.ts'
import type { Partition } from '../../lib/testing/state/partition.ts'
import type { Broker } from '../../lib/testing/state/topology.ts'

/** The embedded cluster, reachable from a virtual network. Broker `id` starts at `broker-${id}:9092`. */
export class VirtualCluster extends ClusterCore {
  #options: CoreOptions

  constructor(options: CoreOptions, environment: Environment) {
    super(options, environment)
    this.#options = options
  }

  /**
   * Kills every broker and puts a new, empty cluster at the same addresses, with `changes` over the last one's options.
   * Its topics have new ids, and it gives out the same producer ids again. The cluster id stays unless `changes` has one.
   * Hooks, planned faults and request counts carry on. Returns the old cluster, whose logs can still be read.
   */
  replace(changes: CoreOptions = {}): ClusterInspector {
    this.#options = { ...this.#options, ...changes }
    const old = this.world
    const other = new VirtualCluster(this.#options, old.environment)
    const fresh = other.world
    for (const { id, address } of old.topology.brokers) {
      this.stopBroker(id, { elect: false })
      if (id <= fresh.topology.brokers.length) fresh.topology.brokers[id - 1].address = address
    }
    // The old connections keep the old services, so a request that they hold never reaches the new cluster.
    this.services = { ...this.services, world: fresh, mechanisms: other.services.mechanisms }
    this.world = fresh
    other.world = old
    return other
  }

  /** Tells `witness` of each request that is acted on, on connections accepted from now on. */
  setWitness(witness: Services['witness']): void {
    this.services = { ...this.services, witness }
  }

  /** A partition's log itself. One that is deleted and made again is another object. */
  logOf(topic: string, partition: number): Partition | undefined {
    return this.world.partition(topic, partition)
  }

  /** The brokers on a host, stopped ones too. */
  brokersOn(host: string): Readonly<Broker>[] {
    return this.world.topology.brokers.filter(({ address }) => address.host === host)
  }

  override accept(id: number, transport: Transport): Connection {
    return super.accept(id, transport)
  }
}
