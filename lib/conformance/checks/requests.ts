import { randomBytes } from 'node:crypto'
import { FIRST_TOPIC_ID_VERSION, PRODUCE } from '../../../protocol/api/produce.ts'
import { buildBatch, corruptBatch } from '../batch.ts'
import type { Connection } from '../connection.ts'
import { readLog } from '../log.ts'
import type { Partition } from '../topics.ts'
import { type Check, CLOSED, check, outcomeOf, produceRequest, produceVersion, type Trial } from '../trial.ts'
import { Unsupported } from '../verdict.ts'

/** Two partitions that one request can reach. Among more partitions than brokers, two share a leader. */
export async function neighbours(trial: Trial, configs?: Record<string, string>): Promise<[Partition, Partition]> {
  const { brokers } = await trial.client.metadata([])
  const partitions = await trial.topic(brokers.length + 1, configs)
  for (const partition of partitions) {
    const other = partitions.find((candidate) => candidate !== partition && candidate.leader === partition.leader)
    if (other) return [partition, other]
  }
  throw new Unsupported('two partitions with one leader', 'each has its own')
}

/** Sends a batch with `acks=0`, and gives the connection that carried it. */
async function sendUnacknowledged(trial: Trial, partition: Partition, batch: Buffer): Promise<Connection> {
  const connection = await trial.client.newConnection(partition.leader)
  connection.send(PRODUCE, produceRequest([[partition, batch]], { acks: 0 }), produceVersion(connection, partition))
  return connection
}

/** How requests are addressed, ordered and acknowledged. */
export function requestChecks(): Check[] {
  return [
    check('requests.several-partitions', 'One request writes to several partitions', async (trial) => {
      const [left, right] = await neighbours(trial)
      const answers = await trial.produceMany([
        [left, buildBatch(['a'])],
        [right, buildBatch(['b'])],
      ])
      trial.expect('offsets', answers.map(outcomeOf), [0, 0])
      await trial.expectLog(left, ['a'])
      await trial.expectLog(right, ['b'])
    }),

    check(
      'requests.independent-partitions',
      'A refused batch does not affect the rest of its request',
      async (trial) => {
        const [left, right] = await neighbours(trial)
        const answers = await trial.produceMany([
          [left, corruptBatch('a')],
          [right, buildBatch(['b'])],
        ])
        trial.expect('outcomes', answers.map(outcomeOf), ['CORRUPT_MESSAGE', 0])
        await trial.expectLog(left, [])
        await trial.expectLog(right, ['b'])
      },
    ),

    check('requests.pipelined', 'Requests sent without waiting are stored and answered in order', async (trial) => {
      const partition = await trial.partition()
      const connection = await trial.client.newConnection(partition.leader)
      const values = [...'abcdefghij']
      const answers = await Promise.all(
        values.map((value) => trial.produceMany([[partition, buildBatch([value])]], { connection })),
      )
      trial.expect('offsets', answers.flat().map(outcomeOf), [...values.keys()])
      await trial.expectLog(partition, values)
    }),

    check('requests.unknown-partition', 'A partition that does not exist is refused', async (trial) => {
      const partition = await trial.partition()
      const outcome = await trial.outcome({ ...partition, partition: 100_000 }, buildBatch(['a']))
      trial.expect('outcome', outcome, 'UNKNOWN_TOPIC_OR_PARTITION')
      await trial.expectLog(partition, [])
    }),

    check('requests.unknown-topic-id', 'A topic id that does not exist is refused', async (trial) => {
      const version = (await trial.client.connection()).version(PRODUCE, PRODUCE.maxVersion, FIRST_TOPIC_ID_VERSION)
      const partition = await trial.partition()
      const stale = { ...partition, topicId: randomBytes(16).toString('hex') }
      trial.expect('outcome', await trial.outcome(stale, buildBatch(['a']), { version }), 'UNKNOWN_TOPIC_ID')
      await trial.expectLog(partition, [])
    }),

    check('acks.leader', 'With acks=1 a batch is stored and its offset reported', async (trial) => {
      const partition = await trial.partition()
      trial.expect('offset', await trial.outcome(partition, buildBatch(['a']), { acks: 1 }), 0)
      await trial.expectLog(partition, ['a'])
    }),

    check('acks.none', 'With acks=0 a batch is stored and no response is sent', async (trial) => {
      const partition = await trial.partition()
      const connection = await sendUnacknowledged(trial, partition, buildBatch(['a']))
      // A response to the first request would arrive before this one's, and fail it.
      trial.expect('offset of the next batch', await trial.outcome(partition, buildBatch(['b']), { connection }), 1)
      await trial.expectLog(partition, ['a', 'b'])
    }),

    check('acks.none-refused', 'With acks=0 a refusal closes the connection', async (trial) => {
      const partition = await trial.partition()
      const connection = await sendUnacknowledged(trial, partition, corruptBatch('a'))
      trial.expect('next request', await trial.outcome(partition, buildBatch(['b']), { connection }), CLOSED)
      await trial.store(partition, ['end'])
      const values = (await readLog(trial.client, partition)).records.map(({ value }) => value)
      // Nothing is promised for a request that was already behind the refused one.
      trial.expect('log', values, ['end'], ['b', 'end'])
    }),

    check('acks.invalid', 'A value of acks other than -1, 0 and 1 is refused', async (trial) => {
      const partition = await trial.partition()
      trial.expect('outcome', await trial.outcome(partition, buildBatch(['a']), { acks: 2 }), 'INVALID_REQUIRED_ACKS')
      await trial.expectLog(partition, [])
    }),
  ]
}
