import { randomUUID } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createTopic, type TopicOptions } from './admin.ts'
import { KafkaCluster, type Node } from './cluster.ts'
import { kafkaJars, QUICK_JVM } from './jars.ts'
import { runProgram, scratchFolder } from './processes.ts'
import { program } from './programs.ts'
import { brokerProperties, formatProperties, type Placement, type Properties, type Quorum } from './properties.ts'
import { addAccounts, makeCertificates, SECURE, SECURE_LISTENERS, securityProperties } from './security.ts'
import { freePort, Server } from './server.ts'
import { type KafkaVersion, kafkaAtLeast, kafkaVersion } from './versions.ts'

/** What `startKafka` can set. */
export interface KafkaOptions {
  /** Default 1. With more, topics have up to 3 replicas and `min.insync.replicas` is 2. */
  brokers?: number
  /** By default the release under test. */
  version?: KafkaVersion
  /** 22 characters of base64url. By default a random one. From Kafka 3.0. */
  clusterId?: string
  /** Broker settings, which override the suite's. */
  properties?: Properties
  /** Adds the TLS and SASL listeners and all of `SECURE`. Needs 3.9 or later. */
  secure?: boolean
  /** More listeners, each named after its protocol, as in `SSL-MUTUAL`. Their settings go in `properties`. */
  listeners?: string[]
  /** The transaction protocol. By default 2 from Kafka 4.0; older releases have only 1. */
  transactionVersion?: 1 | 2
  /** Given the port that a plain listener binds, gives the port to advertise: that of a proxy before it. */
  advertisedPort?(nodeId: number, port: number): number | Promise<number>
  /** Replaces the flags that favour a quick start over speed. */
  jvmFlags?: string[]
  /** Replaces the broker's class path, to add a plug-in. `compileJava` gives one. */
  classPath?: string
}

/** Starts real Apache Kafka on free loopback ports. It ends with `stop()`, or else with this process. */
export async function startKafka(options: KafkaOptions = {}): Promise<KafkaCluster> {
  const { brokers = 1, version = kafkaVersion, secure = false, transactionVersion } = options
  const kraft = kafkaAtLeast('3.0', version)
  const hasTransactionsV2 = kafkaAtLeast('4.0', version)
  if (secure && !kraft) throw new Error(`The secure set-up needs Kafka 3.9 or later, not ${version}`)
  if (transactionVersion === 2 && !hasTransactionsV2) throw new Error(`Kafka ${version} has no transactions v2`)

  const { path: folder, remove: removeFiles } = scratchFolder()
  const java = await javaCommand(version, folder, options.jvmFlags ?? QUICK_JVM, options.classPath)
  const certificates = secure ? await makeCertificates(folder) : undefined
  const placements: Placement[] = []
  for (let id = 1; id <= brokers; id++) placements.push(await place(id, options))
  const quorum: Quorum = kraft ? { voters: placements } : { zookeeperPort: await freePort() }
  const clusterId = options.clusterId ?? Buffer.from(randomUUID()).toString('base64url', 0, 16)

  const prepare = async (placement: Placement): Promise<Node> => {
    const path = join(folder, `broker-${placement.id}`)
    const properties = {
      ...brokerProperties(placement, quorum, brokers),
      'log.dirs': path,
      ...(secure ? securityProperties(folder) : {}),
      ...options.properties,
    }
    writeFileSync(`${path}.properties`, formatProperties(properties))
    if (kraft) {
      const format = ['kafka.tools.StorageTool', 'format', '-t', clusterId, '-c', `${path}.properties`]
      if (hasTransactionsV2 && transactionVersion) format.push('--feature', `transaction.version=${transactionVersion}`)
      await runProgram(java[0], [...java.slice(1), ...format])
    }
    return { ...placement, server: new Server([...java, 'kafka.Kafka', `${path}.properties`], `${path}.log`) }
  }
  const nodes = await Promise.all(placements.map(prepare))
  const zookeeper = 'zookeeperPort' in quorum ? zookeeperServer(java, folder, quorum.zookeeperPort) : undefined

  const cluster = new KafkaCluster({ version, nodes, zookeeper, certificates, removeFiles })
  try {
    zookeeper?.start()
    for (const { server } of nodes) server.start()
    await cluster.ready()
    if (secure)
      await Promise.all([cluster.createTopic({ name: SECURE.deniedTopic }), addAccounts(cluster.directBrokers)])
  } catch (error) {
    await cluster.stop()
    throw error
  }
  return cluster
}

/** The plain broker that tests share. Leave it running and its settings alone. */
export interface SharedKafka {
  brokers: string[]
  /** Creates a topic and gives its name. */
  createTopic(options?: TopicOptions): Promise<string>
}

/** The addresses of a cluster that the user or the test runner provides, if any. */
export function providedBrokers(): string[] | undefined {
  const list = process.env.MILLRACE_TEST_BROKERS || process.env.KAFKA_BROKERS
  return list ? list.split(',').map((address) => address.trim()) : undefined
}

let ownCluster: Promise<KafkaCluster> | undefined

/** The cluster in `KAFKA_BROKERS`, the test runner's broker, or else one started for this process. */
export async function sharedKafka(): Promise<SharedKafka> {
  const provided = providedBrokers()
  if (provided) return { brokers: provided, createTopic: (options) => createTopic(provided, options) }
  ownCluster ??= startKafka()
  const cluster = await ownCluster
  return { brokers: cluster.brokers, createTopic: (options) => cluster.createTopic(options) }
}

async function place(id: number, { secure, listeners = [], advertisedPort }: KafkaOptions): Promise<Placement> {
  const ports: Record<string, number> = {}
  for (const name of ['PLAINTEXT', 'DIRECT', ...(secure ? SECURE_LISTENERS : []), ...listeners])
    ports[name] = await freePort()
  const advertised = (await advertisedPort?.(id, ports.PLAINTEXT)) ?? ports.PLAINTEXT
  return { id, ports, advertisedPort: advertised, controllerPort: await freePort() }
}

async function javaCommand(
  version: KafkaVersion,
  folder: string,
  flags: string[],
  classPath?: string,
): Promise<string[]> {
  const log4j = join(folder, 'log4j.properties')
  const logging = {
    'log4j.rootLogger': 'WARN,out',
    'log4j.appender.out': 'org.apache.log4j.ConsoleAppender',
    'log4j.appender.out.layout': 'org.apache.log4j.SimpleLayout',
  }
  writeFileSync(log4j, formatProperties(logging))
  return [
    program(kafkaAtLeast('2.8', version) ? 'java' : 'java8'),
    ...flags,
    `-Djava.io.tmpdir=${folder}`,
    `-Dlog4j.configuration=file:${log4j}`,
    '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn',
    '-cp',
    classPath ?? join(await kafkaJars(version), '*'),
  ]
}

function zookeeperServer(java: string[], folder: string, clientPort: number): Server {
  const path = join(folder, 'zookeeper')
  const settings = { dataDir: path, clientPort, clientPortAddress: '127.0.0.1', 'admin.enableServer': false }
  writeFileSync(`${path}.properties`, formatProperties({ ...settings, forceSync: 'no' }))
  return new Server([...java, 'org.apache.zookeeper.server.ZooKeeperServerMain', `${path}.properties`], `${path}.log`)
}
