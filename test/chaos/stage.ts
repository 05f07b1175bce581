import { type KafkaCluster, type KafkaOptions, startKafka } from '../support/kafka/index.ts'
import { FaultyProxy } from './proxy.ts'

/** Real brokers, each of which advertises a proxy. */
export interface Stage {
  readonly kafka: KafkaCluster
  /** That of broker 1 comes first. */
  readonly proxies: readonly FaultyProxy[]
}

/** Runs `play` on a stage of its own, and stops every broker and proxy however that ends. */
export async function onStage<Result>(options: KafkaOptions, play: (stage: Stage) => Promise<Result>): Promise<Result> {
  const proxies: FaultyProxy[] = []
  const advertisedPort = async (nodeId: number, port: number): Promise<number> => {
    proxies[nodeId - 1] = await FaultyProxy.before(port)
    return proxies[nodeId - 1].port
  }
  let kafka: KafkaCluster | undefined
  try {
    kafka = await startKafka({ ...options, advertisedPort })
    return await play({ kafka, proxies })
  } finally {
    await Promise.all([kafka?.stop(), ...proxies.map((proxy) => proxy.close())])
  }
}
