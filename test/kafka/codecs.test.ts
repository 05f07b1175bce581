import * as assert from 'uvu/assert'
import { isCodecAvailable } from '../../protocol/codecs/index.ts'
import { areKernelsInUse, setKernelsEnabled } from '../../protocol/kernels/index.ts'
import { events, noise } from '../codecs/samples.ts'
import { assertFields, numbered, rejectionOf } from '../delivery/helpers.ts'
import { kafkaAtLeast, needs, readWithJava, readWithKcat } from '../support/kafka/index.ts'
import { hasValues, withTopic } from './produce-support.ts'

const test = needs('kafka', 'java', 'kcat')
const brokerTakes = (codec: string) => codec !== 'zstd' || kafkaAtLeast('2.1')
const CODECS = (['gzip', 'snappy', 'lz4', 'zstd'] as const).filter(isCodecAvailable).filter(brokerTakes)

/** The values of one batch each: within a block, over several, with blocks that cannot shrink, and with nothing that can. */
const BATCHES: Buffer[][] = [
  [events(300)],
  numbered(100).map((seed) => events(1000, 100 * Number(seed))),
  numbered(200).map((seed) => events(1000, 100 * Number(seed))),
  [events(30_000), noise(140_000), events(30_000)],
  [Buffer.alloc(65_536 - 11), Buffer.alloc(0)],
  [noise(70_000)],
  [events(1_500_000)],
]

test.after.each(() => setKernelsEnabled(true))

for (const compression of CODECS) {
  const hasKernel = compression === 'lz4' || compression === 'snappy'
  const paths = [
    { name: 'WebAssembly', kernels: true, compressionThreads: 0 },
    { name: 'the JavaScript fallback', kernels: false, compressionThreads: 0 },
    ...(hasKernel ? [{ name: 'a worker thread', kernels: true, compressionThreads: 1 }] : []),
  ]
  for (const { name, kernels, compressionThreads } of paths) {
    test(`Java and librdkafka read ${compression} batches made with ${name}`, () =>
      withTopic({}, { compression, compressionThreads }, async ({ brokers, topic, producer }) => {
        setKernelsEnabled(kernels)

        for (const values of BATCHES) await Promise.all(values.map((value) => producer.send({ topic, value })))

        assert.is(areKernelsInUse(), kernels)
        assert.ok(producer.stats().topics[topic].compressionRatio > 2)
        assert.ok(hasValues(await readWithJava(brokers, topic), BATCHES.flat()), 'as Java reads them')
        assert.ok(hasValues(await readWithKcat(brokers, topic), BATCHES.flat()), 'as librdkafka reads them')
      }))
  }

  test(`${compression} batches over the topic's limit are split, and only a record that stays too large fails`, () =>
    withTopic({ configs: { 'max.message.bytes': 8000 } }, { compression }, async ({ brokers, topic, producer }) => {
      const values = numbered(100).map((seed) => events(seed === '70' ? 10_000 : 2000, 1000 * Number(seed)))
      const send = (value: Buffer) => producer.send({ topic, value })

      const sends = [...values.slice(0, 50).map(send), rejectionOf(send(noise(9000))), ...values.slice(50).map(send)]

      assertFields((await Promise.all(sends))[50], { code: 'RECORD_TOO_LARGE', outcome: 'not-written' })
      assert.ok(hasValues(await readWithJava(brokers, topic), values))
    }))
}

if (isCodecAvailable('zstd') && !brokerTakes('zstd')) {
  test('zstd is refused before it is sent to a broker that lacks it', () =>
    withTopic({}, { compression: 'zstd' }, async ({ topic, producer }) => {
      assertFields(await rejectionOf(producer.send({ topic, value: events(1000) })), { code: 'UNSUPPORTED' })
    }))
}

test.run()
