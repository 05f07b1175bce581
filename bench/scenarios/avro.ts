import { startSchemaRegistry } from 'millrace/testing'
import { installed, npmInstall, run } from '../install.ts'
import { findNode } from '../node-binary.ts'
import { buildConfluent } from '../peers/librdkafka.ts'
import { type AvroRun, recordsPerSecond } from './avro-clients.ts'
import { interleave, scenario } from './scenario.ts'

const SERIALIZERS = ['@confluentinc/schemaregistry@1.10.1']

// Each client runs in a process of its own, which is this program again.
if (process.argv[2] === 'client') {
  process.stdout.write(String(await recordsPerSecond(JSON.parse(process.argv[3]))), () => process.exit())
} else {
  await scenario(async ({ scale, withSink }) => {
    const confluentDirs: AvroRun['confluentDirs'] = [
      await buildConfluent(await findNode(process.execPath)),
      await installed('confluent-serializers', SERIALIZERS, (dir) => npmInstall(dir, SERIALIZERS)),
    ]
    const registry = await startSchemaRegistry()
    const count = Math.ceil(300_000 * scale)

    async function measure(client: AvroRun['client']): Promise<number> {
      let rate = 0
      const work = async (brokers: string): Promise<number> => {
        const settings: AvroRun = { client, brokers, registryUrl: registry.url, count, confluentDirs }
        rate = Number(await run([process.execPath, process.argv[1], 'client', JSON.stringify(settings)]))
        return 2 * count
      }
      await (process.env.KAFKA_BROKERS ? work(process.env.KAFKA_BROKERS) : withSink({}, work))
      return rate
    }

    const clients = (['millrace', 'confluent', 'kafkajs'] as const).map((client) => () => measure(client))
    const [ours, confluent, kafkajs] = await interleave(Math.ceil(5 * scale), clients).finally(registry.close)
    return [
      { label: 'Records/s, Millrace', value: ours },
      { label: "Records/s, Confluent's client and serializer", value: confluent },
      { label: 'Records/s, kafkajs and its registry client', value: kafkajs },
      { label: 'Against Confluent', value: ours / confluent, goal: { atLeast: 3 } },
      { label: 'Against kafkajs', value: ours / kafkajs, goal: { atLeast: 3 } },
    ]
  })
}
