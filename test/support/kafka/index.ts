// Real Apache Kafka and other people's clients, for tests:
//
//   const test = needs('kafka', 'java')
//   test('a record reaches Kafka', async () => {
//     const { brokers, createTopic } = await sharedKafka()
//     const topic = await createTopic({ partitions: 3 })
//     ...
//     const records = await readWithJava(brokers, topic)
//   })
//   test.run()
export { skip } from '../guard-state.ts'
export { createTopic, deleteTopic, type TopicOptions, uniqueName, viewCluster } from './admin.ts'
export type { KafkaCluster } from './cluster.ts'
export { committedWithJava, joinWithJava } from './groups.ts'
export { kafkaJars } from './jars.ts'
export { compileJava } from './java.ts'
export { missing, needs } from './needs.ts'
export { scratchFolder, tether } from './processes.ts'
export { findProgram, installProgram, program } from './programs.ts'
export { javaPartitions, readWithJava, readWithKcat, type StoredRecord, scanWithJava } from './readers.ts'
export { allow, makeCertificates, SECURE, unsignedToken } from './security.ts'
export { freePort } from './server.ts'
export { type KafkaOptions, type SharedKafka, sharedKafka, startKafka } from './start.ts'
export { until } from './until.ts'
export { type KafkaVersion, kafkaAtLeast, kafkaVersion } from './versions.ts'
