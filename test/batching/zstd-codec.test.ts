import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { isCodecAvailable } from '../../protocol/codecs/index.ts'
import { assertFields, orders, thrownBy } from '../delivery/helpers.ts'

const options = { compression: 'zstd' } as const

if (isCodecAvailable('zstd')) {
  test('zstd for a broker below Produce v7 fails before anything is sent, naming another codec', async () => {
    const { cluster, send, failure } = orders({ versions: { Produce: 5 }, options })

    const error = await failure(send('x'.repeat(1000)))

    assertFields(error, { code: 'UNSUPPORTED', outcome: 'not-written' })
    assert.match(error.message, /Kafka 2\.1.*lz4/)
    assert.is(cluster.requestCount('Produce'), 0)
  })

  test('zstd is sent from Produce v7', async () => {
    const { cluster, deliver } = orders({ versions: { Produce: 7 }, options })

    await deliver(['x'.repeat(1000)])

    assert.is(cluster.batches('orders')[0].codec, 'zstd')
  })
} else {
  test('on a Node without zstd it is refused at construction, with the remedy', () => {
    const error = thrownBy(() => orders({ options }))

    assert.is(error.code, 'INVALID_CONFIG')
    assert.match(error.message, /Node 22\.15.*'lz4'/)
  })
}

test.run()
