import { PRODUCE } from '../../../protocol/api/produce.ts'
import type { Codec } from '../../../protocol/codecs/index.ts'
import { loadSnappyjs } from '../../../protocol/kernels/packages.cjs'
import { buildBatch, type RecordSpec } from '../batch.ts'
import { type Check, check } from '../trial.ts'
import { roundTrip } from './records.ts'

const FIRST_ZSTD_VERSION = 7
const EVERYWHERE: Codec[] = ['gzip', 'snappy', 'lz4']

/** About 200 kB, so that LZ4 and Snappy need several blocks. */
function prose(): RecordSpec[] {
  return Array.from({ length: 200 }, (_, index) => ({ key: `key-${index}`, value: `line ${index}, `.repeat(100) }))
}

/** Each codec, and batches that claim one falsely. */
export function codecChecks(): Check[] {
  const zstd = roundTrip('codecs.zstd', 'A zstd batch is stored intact', prose, { codec: 'zstd' })
  return [
    ...EVERYWHERE.map((codec) =>
      roundTrip(`codecs.${codec}`, `A batch in ${codec} is stored intact`, prose, { codec }),
    ),

    roundTrip(
      'codecs.snappy-raw',
      'Snappy without the xerial framing, as librdkafka writes it, is stored intact',
      prose,
      {
        codec: 'snappy',
        payload: (records) => loadSnappyjs().compress(records),
      },
    ),

    check(zstd.name, zstd.rule, async (trial) => {
      const seed = await trial.client.connection()
      seed.version(PRODUCE, PRODUCE.maxVersion, FIRST_ZSTD_VERSION)
      await zstd.run(trial)
    }),

    check('codecs.zstd-old-version', 'zstd is refused below Produce v7', async (trial) => {
      const seed = await trial.client.connection()
      seed.version(PRODUCE, PRODUCE.maxVersion, FIRST_ZSTD_VERSION)
      const version = seed.version(PRODUCE, FIRST_ZSTD_VERSION - 1)
      const batch = buildBatch(['a'], { codec: 'zstd' })
      const partition = await trial.partition()
      trial.expect('outcome', await trial.outcome(partition, batch, { version }), 'UNSUPPORTED_COMPRESSION_TYPE')
      await trial.expectLog(partition, [])
    }),

    check('codecs.mixed', 'Batches in one partition may differ in codec', async (trial) => {
      const partition = await trial.partition()
      for (const [offset, codec] of EVERYWHERE.entries()) {
        trial.expect(codec, await trial.outcome(partition, buildBatch([codec], { codec })), offset)
      }
      await trial.expectLog(partition, EVERYWHERE)
    }),

    roundTrip('codecs.topic-codec', "Records are intact when the topic's compression.type names another codec", prose, {
      codec: 'lz4',
      configs: { 'compression.type': 'gzip' },
    }),

    check('codecs.undecodable', 'A payload that will not decompress is refused', async (trial) => {
      const partition = await trial.partition()
      const batch = buildBatch(['a'], { codec: 'gzip', payload: (records) => records })
      // Apache Kafka gives the first. The others say it better.
      trial.expect(
        'outcome',
        await trial.outcome(partition, batch),
        'UNKNOWN_SERVER_ERROR',
        'CORRUPT_MESSAGE',
        'INVALID_RECORD',
      )
      await trial.expectLog(partition, [])
    }),
  ]
}
