import { createTopic, type PartitionState, type TopicOptions, viewCluster } from './admin.ts'
import { callJava } from './java.ts'
import type { Certificates } from './security.ts'
import type { Server } from './server.ts'
import { until } from './until.ts'
import type { KafkaVersion } from './versions.ts'

/** One broker's process and ports, by listener name. */
export interface Node {
  id: number
  ports: Record<string, number>
  advertisedPort: number
  server: Server
}

/** What `startKafka` hands to a cluster. */
export interface Parts {
  version: KafkaVersion
  nodes: Node[]
  zookeeper?: Server
  certificates?: Certificates
  removeFiles(): void
}

/** Real Apache Kafka on loopback. Node ids count from 1. */
export class KafkaCluster {
  readonly #parts: Parts
  readonly version: KafkaVersion
  readonly nodeIds: number[]
  /** The plain listeners as they are advertised: give these to a producer. */
  readonly brokers: string[]
  /** Plain listeners that no proxy stands before: give these to the Java consumer. */
  readonly directBrokers: string[]

  constructor(parts: Parts) {
    this.#parts = parts
    this.version = parts.version
    this.nodeIds = parts.nodes.map(({ id }) => id)
    this.brokers = parts.nodes.map(({ advertisedPort }) => `127.0.0.1:${advertisedPort}`)
    this.directBrokers = this.listener('DIRECT')
  }

  /** The addresses that a listener is bound to, in node order. All but the first two need `secure: true`. */
  listener(name: 'PLAINTEXT' | 'DIRECT' | 'SSL' | 'SASL_PLAINTEXT' | 'SASL_SSL' | `${string}-${string}`): string[] {
    if (!(name in this.#node(1).ports)) throw new Error(`The ${name} listener needs startKafka({ secure: true })`)
    return this.#parts.nodes.map(({ ports }) => `127.0.0.1:${ports[name]}`)
  }

  /** The certificates of a secure cluster. */
  get certificates(): Certificates {
    if (!this.#parts.certificates) throw new Error('Certificates need startKafka({ secure: true })')
    return this.#parts.certificates
  }

  /** Creates a topic and gives its name. */
  createTopic(options?: TopicOptions): Promise<string> {
    return createTopic(this.#reachable(), options)
  }

  /** A topic's leaders and replicas, as a running broker sees them. */
  async partitions(topic: string): Promise<PartitionState[]> {
    return (await viewCluster(this.#reachable(), topic)).partitions
  }

  /** Waits until every replica of the topic is in sync. */
  async inSync(topic: string): Promise<void> {
    await until(`the replicas of ${topic} to be in sync`, async () => {
      const partitions = await this.partitions(topic)
      return partitions.length > 0 && partitions.every(({ replicas, isr }) => isr.length === replicas.length)
    })
  }

  /** Makes `nodeId` (by default another in-sync replica) the leader, and gives its id. Needs Kafka 2.4. */
  async moveLeader(topic: string, partition: number, nodeId?: number): Promise<number> {
    const { leader, replicas, isr } = (await this.partitions(topic))[partition]
    const target = nodeId ?? isr.find((id) => id !== leader && this.#node(id).server.running)
    if (target === undefined) throw new Error(`${topic}/${partition} has no other replica in sync`)
    const order = [target, ...replicas.filter((id) => id !== target)].slice(0, replicas.length)
    await callJava(['lead', this.#reachable().join(), topic, String(partition), ...order.map(String)])
    return target
  }

  /** `kill -9`. Resolves when the process is gone. */
  kill(nodeId = 1): Promise<void> {
    return this.#node(nodeId).server.end('SIGKILL')
  }

  /** A controlled shutdown. */
  shutDown(nodeId = 1): Promise<void> {
    return this.#node(nodeId).server.end('SIGTERM')
  }

  /** Freezes the process. Its connections stay open and silent. */
  pause(nodeId = 1): void {
    this.#node(nodeId).server.setPaused(true)
  }

  /** Undoes `pause`. */
  resume(nodeId = 1): void {
    this.#node(nodeId).server.setPaused(false)
  }

  /** Starts the broker on its old ports and data, killing it first if need be. Resolves when it has rejoined. */
  async restart(nodeId = 1): Promise<void> {
    const node = this.#node(nodeId)
    await node.server.end('SIGKILL')
    node.server.start()
    await this.#sees(node, [nodeId], this.#parts.zookeeper !== undefined)
  }

  /** Waits until every broker lists every broker. */
  async ready(): Promise<void> {
    for (const node of this.#parts.nodes) await this.#sees(node, this.nodeIds, false)
  }

  /** The broker's process id, while it has one. */
  pid(nodeId = 1): number | undefined {
    return this.#node(nodeId).server.pid
  }

  /** The warnings and errors that the broker has logged. */
  log(nodeId = 1): string {
    return this.#node(nodeId).server.log()
  }

  /** Kills every process and deletes the data. */
  async stop(): Promise<void> {
    await Promise.all([...this.nodeIds.map((id) => this.kill(id)), this.#parts.zookeeper?.end('SIGKILL')])
    this.#parts.removeFiles()
  }

  async #sees({ id, ports, server }: Node, nodeIds: number[], startAgain: boolean): Promise<void> {
    await until(`broker ${id} to start`, async () => {
      // Under ZooKeeper a restarted broker exits for as long as its predecessor's session lasts.
      if (startAgain) server.start()
      if (server.pid === undefined) throw new Error(`Broker ${id} exited:\n${server.log().slice(-4000)}`)
      const view = await viewCluster([`127.0.0.1:${ports.DIRECT}`]).catch(() => undefined)
      return view && view.controllerId >= 0 && nodeIds.every((nodeId) => view.brokers.has(nodeId))
    })
  }

  #reachable(): string[] {
    return this.directBrokers.filter((_, index) => this.#parts.nodes[index].server.running)
  }

  #node(nodeId: number): Node {
    const node = this.#parts.nodes[nodeId - 1]
    if (!node) throw new Error(`No broker ${nodeId}: ids run from 1 to ${this.#parts.nodes.length}`)
    return node
  }
}
