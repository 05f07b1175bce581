// Other people's clients make the same calls against the embedded cluster and against real Kafka, and must get the same.
import { fileURLToPath } from 'node:url'
import * as assert from 'uvu/assert'
import { startCluster } from '../../lib/testing/index.ts'
import { buildConfluent, ecosystem } from '../ecosystem/install.ts'
import { compileJava, needs, program, scratchFolder, sharedKafka, uniqueName } from '../support/kafka/index.ts'
import { QUICK_JVM } from '../support/kafka/jars.ts'
import { runProgram } from '../support/kafka/processes.ts'

const test = needs('kafka', 'java', 'node24')
const inCalls = (file: string) => fileURLToPath(new URL(`../ecosystem/calls/${file}`, import.meta.url))

async function javaArguments(): Promise<string[]> {
  const { path } = scratchFolder()
  const flags = [...QUICK_JVM, `-Djava.io.tmpdir=${path}`, '-Dorg.slf4j.simpleLogger.defaultLogLevel=off']
  return [path, program('java'), ...flags, '-cp', await compileJava(inCalls('RunTools.java'), '4.4.0'), 'RunTools']
}

/** What came of each of a program's calls, by name. */
async function resultsOf(client: string, brokers: string[]): Promise<Record<string, unknown>> {
  const args = [inCalls(`${client}.mjs`), await ecosystem(), brokers.join(), uniqueName('calls')]
  if (client === 'java') args.push(...(await javaArguments()))
  return JSON.parse(String(await runProgram(program('node24'), args)))
}

test.before(buildConfluent)

for (const [client, name] of Object.entries({
  kafkajs: 'kafkajs',
  platformatic: "Platformatic's client",
  confluent: "Confluent's client",
  java: "each of Java's tools",
})) {
  test(`${name} gets from the embedded cluster what it gets from Kafka`, async () => {
    const cluster = await startCluster({ profile: '4.4' })
    try {
      const { brokers } = await sharedKafka()

      const [embedded, real] = await Promise.all([resultsOf(client, cluster.brokers), resultsOf(client, brokers)])

      assert.ok(Object.keys(real).length >= 20)
      assert.equal(embedded, real)
      // librdkafka pads its request for all topics, which Kafka lets pass too.
      const isPadding = (fault: string) => client === 'confluent' && fault.includes('3 bytes after the end of Metadata')
      assert.equal(
        cluster.protocolErrors.filter((fault) => !isPadding(fault)),
        [],
      )
    } finally {
      await cluster.close()
    }
  })
}

test.run()
