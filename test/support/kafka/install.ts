// Installs the named programs and Kafka releases into the cache, or all of them:
//   npx tsx test/support/kafka/install.ts [kcat node24 3.9.1 ...]
import { kafkaJars } from './jars.ts'
import { installProgram, PROGRAMS } from './programs.ts'
import { KAFKA_VERSIONS, parseKafkaVersion } from './versions.ts'

const named = process.argv.slice(2)
for (const name of named.length > 0 ? named : [...PROGRAMS, ...KAFKA_VERSIONS]) {
  const program = PROGRAMS.find((known) => known === name)
  console.log(`${name}: ${await (program ? installProgram(program) : kafkaJars(parseKafkaVersion(name)))}`)
}
