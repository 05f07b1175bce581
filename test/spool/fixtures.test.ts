// Each fixtures/spool/vN was written by the release that brought format N, and is never rewritten. vN.json has what was
// appended to it and not delivered, with bytes in hex.
import { cpSync, readFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { inspectSpool, type RejectedRecord } from '../../lib/spool/index.ts'
import { collect, memoryLogger, withRig } from './rig.ts'

type Stored = Pick<RejectedRecord, 'partition' | 'key' | 'value' | 'headers' | 'timestamp'>

const hex = (bytes: Buffer | null) => bytes?.toString('hex') ?? null

function plain({ partition, key, value, headers, timestamp }: Stored) {
  return {
    partition,
    key: hex(key),
    value: hex(value),
    headers: headers.map(([name, each]) => [name, hex(each)]),
    timestamp,
  }
}

for (let format = 1; format <= 2; format++) {
  const path = fileURLToPath(new URL(`../../fixtures/spool/v${format}`, import.meta.url))

  test(`a spool of format ${format} opens whole`, () =>
    withRig({}, async (rig) => {
      const expected = JSON.parse(readFileSync(`${path}.json`, 'utf8'))
      cpSync(path, rig.dir, { recursive: true })
      const contents = await inspectSpool(rig.dir)
      const logger = memoryLogger()
      const spool = await rig.open({ idHeader: 'id', logger })
      await spool.flush()

      const delivered = rig.cluster.topics.map((topic) => [
        topic,
        rig.cluster.records(topic).map((record) => ({
          id: String(record.headers.at(-1)?.[1]),
          ...plain({ ...record, headers: record.headers.slice(0, -1) }),
        })),
      ])
      const rejected = (await collect(spool.rejected())).map((record) => {
        const { id, topic, error, rejectedAt } = record
        return { id, topic, ...plain(record), code: error.code, rejectedAt }
      })
      const { tornBytes, damaged } = spool.stats()
      assert.equal(
        { format: contents.format, tornBytes, damaged, pending: Object.fromEntries(delivered), rejected },
        expected,
      )
      assert.is(contents.pending, Object.values(expected.pending).flat().length)
      assert.equal(
        logger.lines.filter((line) => !line.includes('unfinished write')),
        [],
      )
    }))
}

test('a spool of format 2 keeps its position, and its checkpoint still decides the commit that it had in doubt', () =>
  withRig({}, async (rig) => {
    cpSync(fileURLToPath(new URL('../../fixtures/spool/v2', import.meta.url)), rig.dir, { recursive: true })
    const options = { transactionalId: 'fixture' }
    await rig.producer(options).transaction((tx) => tx.checkpoint('spool-786b158911a84bfd', '3c3ef62717f8f000'))

    const spool = await rig.open({}, options)
    await spool.flush()

    const values = rig.cluster.values('events').map((value) => value?.trim() ?? null)
    assert.equal([spool.lastPosition('events'), values], ['line é 7', ['waiting 5', null, 'waiting 7', 'waiting 8']])
  }))

test.run()
