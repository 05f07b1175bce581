import type { Connection } from '../../lib/testing/connection.ts'
import { ClusterCore } from '../../lib/testing/core.ts'
import type { Transport } from '../../lib/testing/environment.ts'
import type { Broker } from '../../lib/testing/state/topology.ts'

/** The embedded cluster, reachable from a virtual network. Broker `id` starts at `broker-${id}:9092`. */
export class VirtualCluster extends ClusterCore {
  /** The brokers on a host, stopped ones too. */
  brokersOn(host: string): Readonly<Broker>[] {
    return this.world.topology.brokers.filter(({ address }) => address.host === host)
  }

  override accept(id: number, transport: Transport): Connection {
    return super.accept(id, transport)
  }
}
