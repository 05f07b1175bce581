import type { Api, Throttled } from '../../../protocol/api/api.ts'
import { API_VERSIONS, FIRST_ADDRESSED_VERSION } from '../../../protocol/api/api-versions.ts'
import { METADATA } from '../../../protocol/api/metadata.ts'
import { FIRST_TOPIC_ID_VERSION, PRODUCE } from '../../../protocol/api/produce.ts'
import { errorName } from '../../../protocol/error-codes.ts'
import { buildBatch } from '../batch.ts'
import { SOFTWARE } from '../connection.ts'
import { partitionsIn } from '../topics.ts'
import { type Check, check, type Trial } from '../trial.ts'
import { Unsupported } from '../verdict.ts'

const FUTURE_VERSION = 999
/** No producer needs the later versions, which only check an address. */
const NEEDED_API_VERSIONS = { ...API_VERSIONS, maxVersion: FIRST_ADDRESSED_VERSION - 1 }
const FIRST_METADATA_WITHOUT_CREATION = 4
const FIRST_METADATA_WITH_IDS = 10

/** One check for each version that the suite speaks. It is unsupported unless the broker advertises that version. */
function atEachVersion(
  group: string,
  api: Api<never, Throttled>,
  rule: string,
  run: (trial: Trial, version: number) => Promise<void>,
): Check[] {
  const versions = Array.from({ length: api.maxVersion - api.minVersion + 1 }, (_, index) => api.minVersion + index)
  return versions.map((version) =>
    check(`${group}.v${version}`, `${api.name} v${version} ${rule}`, async (trial) => {
      const seed = await trial.client.connection()
      await run(trial, seed.version(api, version, version))
    }),
  )
}

/** The requests that every producer sends, at every version. */
export function versionChecks(): Check[] {
  return [
    ...atEachVersion(
      'api-versions',
      NEEDED_API_VERSIONS,
      'names a Produce version that works',
      async (trial, version) => {
        const partition = await trial.partition()
        const connection = await trial.client.connection(partition.leader)
        const { errorCode, versions } = await connection.call(API_VERSIONS, SOFTWARE, version)
        trial.expect('error', errorName(errorCode), 'NONE')
        trial.expect('Produce range', versions.get(PRODUCE.key), connection.versions.get(PRODUCE.key))
        await trial.expectLog(partition, [])
      },
    ),

    check(
      'api-versions.too-new',
      'An unknown ApiVersions version is refused, and the connection stays usable',
      async (trial) => {
        const partition = await trial.partition()
        const connection = await trial.client.connection(partition.leader)
        const future = { ...API_VERSIONS, maxVersion: FUTURE_VERSION }
        trial.expect(
          'error',
          errorName((await connection.call(future, SOFTWARE, FUTURE_VERSION)).errorCode),
          'UNSUPPORTED_VERSION',
        )
        trial.expect('next Produce', await trial.outcome(partition, buildBatch(['a']), { connection }), 0)
        await trial.expectLog(partition, ['a'])
      },
    ),

    ...atEachVersion('metadata', METADATA, 'names leaders that take writes', async (trial, version) => {
      const [{ topic, topicId }] = await trial.topic(2)
      const seed = await trial.client.connection()
      const response = await seed.call(METADATA, { topics: [topic], allowAutoTopicCreation: false }, version)
      const partitions = partitionsIn(response, topic).slice(0, 2)
      trial.expect(
        'partitions with a leader',
        partitions.map(({ partition }) => partition),
        [0, 1],
      )
      if (version >= FIRST_METADATA_WITH_IDS) trial.expect('topic id', partitions[0]?.topicId, topicId)
      for (const partition of partitions) await trial.expectLog(partition, [])
    }),

    check('metadata.topic-lists', 'An empty list asks for no topics, and null for all', async (trial) => {
      const partition = await trial.partition()
      trial.expect('topics for []', (await trial.client.metadata([])).topics.length, 0)
      const { topics } = await trial.client.metadata(null)
      trial.expect(
        'listed for null',
        topics.some(({ name }) => name === partition.topic),
        true,
      )
      await trial.expectLog(partition, [])
    }),

    check('metadata.unknown-topic', 'A topic is not created when the request forbids it', async (trial) => {
      const seed = await trial.client.connection()
      seed.version(METADATA, METADATA.maxVersion, FIRST_METADATA_WITHOUT_CREATION)
      const name = trial.unusedTopicName()
      const lookUp = async (): Promise<string[]> =>
        (await trial.client.metadata([name])).topics.map(({ errorCode }) => errorName(errorCode))
      trial.expect('error', await lookUp(), ['UNKNOWN_TOPIC_OR_PARTITION'])
      // By the time that a later topic works, one created by mistake would show.
      await trial.expectLog(await trial.partition(), [])
      trial.expect('error later', await lookUp(), ['UNKNOWN_TOPIC_OR_PARTITION'])
    }),

    ...atEachVersion('produce', PRODUCE, 'stores batches and reports their offsets', async (trial, version) => {
      const partition = await trial.partition()
      if (version >= FIRST_TOPIC_ID_VERSION && !partition.topicId)
        throw new Unsupported('a topic id', 'Metadata gave none')
      const first = await trial.outcome(partition, buildBatch(['a', 'b']), { version })
      const second = await trial.outcome(partition, buildBatch(['c']), { version })
      trial.expect('offsets', [first, second], [0, 2])
      await trial.expectLog(partition, ['a', 'b', 'c'])
    }),
  ]
}
