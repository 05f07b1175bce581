import { invalidConfig, ProducerError } from '../api/errors.ts'
import type { Address } from '../host.ts'
import { aBoolean, aDelay, aFunction, aString, fields, must, oneOf, wholeNumber } from './checks.ts'
import { Connection } from './connection.ts'
import type { Environment, Transport } from './environment.ts'
import type { FaultFilter, NextFault, PlannedFault, RequestHook } from './faults.ts'
import { ClusterInspector } from './inspector.ts'
import { type CoreOptions, checkTopic, MAX_PARTITIONS, type TopicOptions } from './options.ts'
import type { CloseListener } from './requests.ts'
import type { Broker } from './state/topology.ts'
import type { Resource } from './state/world.ts'
import type { ApiName } from './wire/messages.ts'

const checkAddress = fields({ host: aString, port: wholeNumber(0, 65535) })

/** A Kafka cluster and its controls, with no socket, timer or clock of its own. */
export class ClusterCore extends ClusterInspector {
  constructor(options: CoreOptions, environment: Environment) {
    super(options, environment)
    for (const [name, topic] of Object.entries(this.world.settings.topics)) this.createTopic(name, topic)
  }

  /** Gives a new connection to a running broker. */
  protected accept(id: number, transport: Transport): Connection {
    this.accepted.set(id, this.acceptedCount(id) + 1)
    const forget = (): void => void this.openConnections.delete(connection)
    const connection = new Connection(this.services, this.brokerAt(id), this.acceptedCount(), transport, forget)
    this.openConnections.add(connection)
    return connection
  }

  /** Makes the next request of this API go wrong. Faults for one API strike in the order planned. */
  onNext(api: ApiName, fault: NextFault, filter: FaultFilter = {}): PlannedFault {
    this.brokersAt(filter?.broker ?? (typeof fault === 'object' ? fault?.broker : undefined))
    return this.services.faults.plan(api, fault, filter)
  }

  /** Shows `hook` every request before it is acted on; it may return a fault. Returns a remover. */
  onRequest(hook: RequestHook): () => void {
    return this.services.faults.addHook(hook)
  }

  /** Tells `listener` whenever a broker closes a connection, and why. Returns a remover. */
  onClose(listener: CloseListener): () => void {
    aFunction(listener, 'The listener')
    const { closeListeners } = this.services
    closeListeners.add(listener)
    return () => void closeListeners.delete(listener)
  }

  /** Cancels what `onNext` planned and has not yet struck. */
  clearFaults(): void {
    this.services.faults.clearPlans()
  }

  /**
   * Kills a broker and resets its connections. Its partitions pass to other replicas, unless `elect` is `false`: then
   * metadata goes on naming it, as it does just after a crash.
   */
  stopBroker(id: number, options: { elect?: boolean } = {}): void {
    fields({ elect: aBoolean })(options, 'options')
    const broker = this.brokerAt(id)
    broker.running = false
    for (const connection of this.connectionsTo(id)) connection.reset('the broker was stopped')
    if (options.elect !== false) this.world.topology.delist(broker)
  }

  /** Starts a stopped broker, at a new address if one is given. It remembers only each producer's last batch. */
  startBroker(id: number, address: Partial<Address> = {}): void {
    const broker = this.stoppedBroker(id, address)
    broker.address = { host: address.host ?? broker.address.host, port: address.port ?? broker.address.port }
    this.world.topology.restart(broker)
  }

  protected stoppedBroker(id: number, address: Partial<Address>): Broker {
    checkAddress(address, 'address')
    const broker = this.brokerAt(id)
    if (broker.running) throw new ProducerError('INVALID_STATE', `Broker ${id} is running. Call stopBroker first.`)
    return broker
  }

  /** Gives a partition to a broker, or with -1 to none, under the next leader epoch. */
  moveLeader(topic: string, partition: number, id: number): void {
    this.world.topology.moveLeader(this.partitionAt(topic, partition), id === -1 ? id : this.brokerAt(id).id)
    this.world.wakeFetches()
  }

  /** Makes one broker the coordinator of every transactional id and group. */
  moveCoordinator(id: number): void {
    this.world.topology.pinnedCoordinator = this.brokerAt(id)
  }

  /** Creates a topic from a partition count or options. One that was deleted comes back empty, with a new id. */
  createTopic(name: string, topic: number | TopicOptions = {}): void {
    aString(name, 'A topic name')
    checkTopic(topic, name)
    const options = typeof topic === 'number' ? { partitions: topic } : topic
    const objection = this.world.topology.objectionTo(name, options)
    if (objection) throw invalidConfig(objection.errorMessage)
    this.world.topology.createTopic(name, options)
  }

  /** Changes a topic's limits from now on. */
  configureTopic(name: string, config: Omit<TopicOptions, 'partitions' | 'replicationFactor' | 'leader'>): void {
    checkTopic(config, name)
    const fixed = ['partitions', 'replicationFactor', 'leader'].find((field) => field in config)
    if (fixed) throw invalidConfig(`configureTopic cannot change ${fixed}. See addPartitions and moveLeader.`)
    this.world.topology.configure(this.topicNamed(name), config)
  }

  /** Deletes a topic and its records. Unless `autoCreateTopics` is off, a client's next Metadata may create it anew. */
  deleteTopic(name: string): void {
    this.world.deleteTopic(this.topicNamed(name))
  }

  /** Adds `count` more partitions. */
  addPartitions(name: string, count: number): void {
    const topic = this.topicNamed(name)
    wholeNumber(1, MAX_PARTITIONS - topic.partitions.length)(count, 'The number of partitions to add')
    this.world.topology.addPartitions(topic, count)
  }

  /** Drops what the partitions of one topic, or of all, know of producers with no open transaction, as expiry does. */
  forgetProducers(topic?: string, partition?: number): void {
    const ofTopic = (name: string) =>
      partition === undefined ? this.topicNamed(name).partitions : [this.partitionAt(name, partition)]
    for (const log of topic === undefined ? this.world.topology.allPartitions() : ofTopic(topic)) {
      log.producers.forget(() => true)
    }
  }

  /** Loses the batches that hold a partition's last `count` offsets, as an unclean election does. */
  rollBack(topic: string, partition: number, count: number): void {
    wholeNumber(1)(count, 'The number of records to roll back')
    this.partitionAt(topic, partition).rollBack(count)
  }

  /** Deletes the records below `offset`. If the log ends before it, the next record gets that offset. */
  setStartOffset(topic: string, partition: number, offset: bigint): void {
    const log = this.partitionAt(topic, partition)
    const isValid = (value: unknown): boolean =>
      typeof value === 'bigint' && value >= log.startOffset && value < 2n ** 62n
    must(`a bigint from ${log.startOffset} to 2^62`, isValid)(offset, 'The start offset')
    log.startAt(offset)
  }

  /** Makes one broker, or all, go on answering Metadata as of now. Returns a function that ends this. */
  freezeMetadata(broker?: number): () => void {
    return this.#change(broker, { staleView: this.world.topology.snapshot() }, { staleView: null })
  }

  /** Makes Metadata give another address for a broker, or with `null` its own again. */
  advertise(id: number, address: Partial<Address> | null): void {
    const broker = this.brokerAt(id)
    if (address !== null) checkAddress(address, 'address')
    broker.advertised = address && {
      host: address.host ?? broker.address.host,
      port: address.port ?? broker.address.port,
    }
  }

  /**
   * Denies a topic, only the reading of a topic (`'topicRead'`), a group or a transactional id by name, or
   * `'idempotence'`. Returns a function that grants it.
   */
  deny(resource: Resource, name?: string): () => void {
    oneOf(Object.keys(this.world.denied))(resource, 'The resource')
    if (resource !== 'idempotence') aString(name, `The name of the ${resource}`)
    const denied = this.world.denied[resource].add(name ?? '')
    return () => void denied.delete(name ?? '')
  }

  /** Resets the open connections of one broker, or of all. */
  dropConnections(broker?: number): void {
    for (const connection of this.connectionsTo(broker)) connection.reset('the test dropped it')
  }

  /** Makes one broker, or all, stop reading, so that clients' writes back up. Returns a function that ends this. */
  stopReading(broker?: number): () => void {
    return this.#change(broker, { reading: false }, { reading: true })
  }

  /** Delays each reply of one broker, or of all, as distance does: the next request is handled meanwhile. */
  setLatency(latencyMs: number, broker?: number): void {
    aDelay(latencyMs, 'The latency')
    for (const each of this.brokersAt(broker)) each.latencyMs = latencyMs
  }

  /** Times out the open transaction of this id now: it is aborted and its epoch fenced. */
  expireTransaction(transactionalId: string): void {
    if (this.world.transactions.expire(transactionalId)) return
    throw new ProducerError('INVALID_STATE', `No transaction is open for ${JSON.stringify(transactionalId)}.`)
  }

  /** Gives a group this one member and generation, to test offset commits without running a consumer. */
  setGroupMember(groupId: string, member: { generationId: number; memberId: string; groupInstanceId?: string }): void {
    fields({ generationId: wholeNumber(0), memberId: aString, groupInstanceId: aString })(member, 'member')
    this.world.group(groupId).membership.pretend({ ...member, groupInstanceId: member.groupInstanceId ?? null })
  }

  #change(id: number | undefined, change: Partial<Broker>, undo: Partial<Broker>): () => void {
    const apply = (fields: Partial<Broker>): void => {
      for (const broker of this.brokersAt(id)) Object.assign(broker, fields)
      for (const connection of this.connectionsTo(id)) connection.pump()
    }
    apply(change)
    return () => apply(undo)
  }
}
