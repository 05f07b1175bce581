/** A broker's settings. */
export type Properties = Record<string, string | number | boolean>

/** Where one broker listens. `DIRECT` serves the other brokers and the test tools, past any proxy. */
export interface Placement {
  id: number
  ports: Record<string, number>
  advertisedPort: number
  controllerPort: number
}

/** Who keeps the cluster's metadata: the brokers themselves, or ZooKeeper on a port. */
export type Quorum = { voters: Placement[] } | { zookeeperPort: number }

/** The settings of one broker among `brokerCount`, tuned to start and to fail over quickly. */
export function brokerProperties(placement: Placement, quorum: Quorum, brokerCount: number): Properties {
  const { id, ports, advertisedPort, controllerPort } = placement
  const replicas = Math.min(3, brokerCount)
  const listening = 'voters' in quorum ? { ...ports, CONTROLLER: controllerPort } : ports
  const protocols = Object.keys(listening).map(
    (name) => `${name}:${/SSL|SASL/.test(name) ? name.split('-')[0] : 'PLAINTEXT'}`,
  )
  return {
    listeners: listenerList(listening),
    'advertised.listeners': listenerList({ ...ports, PLAINTEXT: advertisedPort }),
    'listener.security.protocol.map': protocols.join(),
    'inter.broker.listener.name': 'DIRECT',
    'broker.rack': `rack-${id}`,
    'default.replication.factor': replicas,
    'min.insync.replicas': Math.min(2, replicas),
    'offsets.topic.replication.factor': replicas,
    'offsets.topic.num.partitions': 1,
    'transaction.state.log.replication.factor': replicas,
    'transaction.state.log.min.isr': Math.min(2, replicas),
    'transaction.state.log.num.partitions': 1,
    'transaction.abort.timed.out.transaction.cleanup.interval.ms': 500,
    'group.initial.rebalance.delay.ms': 0,
    // A new topic's first write waits for its followers, whose first fetch often comes too early and is refused.
    'replica.fetch.backoff.ms': 100,
    'replica.fetch.wait.max.ms': 100,
    'auto.leader.rebalance.enable': false,
    'log.cleaner.dedupe.buffer.size': 2097152,
    // Tests write old timestamps on purpose, and retention would delete those records under them.
    'log.retention.ms': -1,
    ...('voters' in quorum ? kraftProperties(id, quorum.voters) : zookeeperProperties(id, quorum.zookeeperPort)),
  }
}

/** The text of a properties file. */
export function formatProperties(properties: Properties): string {
  return Object.entries(properties)
    .map(([key, value]) => `${key}=${value}\n`)
    .join('')
}

function listenerList(ports: Record<string, number>): string {
  return Object.entries(ports)
    .map(([name, port]) => `${name}://127.0.0.1:${port}`)
    .join()
}

function kraftProperties(id: number, voters: Placement[]): Properties {
  const quickFailover = {
    'broker.session.timeout.ms': 2000,
    'controller.quorum.fetch.timeout.ms': 1500,
    'controller.quorum.election.timeout.ms': 750,
  }
  return {
    'process.roles': 'broker,controller',
    'node.id': id,
    'controller.quorum.voters': voters.map((voter) => `${voter.id}@127.0.0.1:${voter.controllerPort}`).join(),
    'controller.listener.names': 'CONTROLLER',
    'broker.heartbeat.interval.ms': 250,
    // A lone broker keeps the long defaults: on a busy machine it would only fence itself.
    ...(voters.length > 1 ? quickFailover : {}),
  }
}

function zookeeperProperties(id: number, port: number): Properties {
  return {
    'broker.id': id,
    'zookeeper.connect': `127.0.0.1:${port}`,
    'zookeeper.connection.timeout.ms': 60_000,
    'zookeeper.session.timeout.ms': 6000,
  }
}
