import type { ProducerIdentity } from '../../../protocol/api/api.ts'
import { INIT_PRODUCER_ID } from '../../../protocol/api/init-producer-id.ts'
import { errorName, NONE } from '../../../protocol/error-codes.ts'
import { buildBatch } from '../batch.ts'
import { TRANSACTION_TIMEOUT_MS } from '../transactor.ts'
import { type Check, check, type Trial } from '../trial.ts'
import { Unsupported } from '../verdict.ts'

const OUT_OF_ORDER = 'OUT_OF_ORDER_SEQUENCE_NUMBER'
const LAST_SEQUENCE = 2 ** 31 - 1

/** A batch of one-letter values, and the offset or the error that it should get. */
type Step = [letters: string, at: { sequence: number; epoch?: number }, outcome: number | string]

async function newProducer({ client }: Trial): Promise<ProducerIdentity> {
  const request = { transactionalId: null, transactionTimeoutMs: TRANSACTION_TIMEOUT_MS, current: null }
  const { errorCode, identity } = await client.retry('InitProducerId', async () =>
    (await client.connection()).call(INIT_PRODUCER_ID, request),
  )
  if (errorCode !== NONE) throw new Error(`InitProducerId failed with ${errorName(errorCode)}`)
  return identity
}

/** A check in which one producer sends some batches to one partition, which then holds `log`. */
function script(name: string, rule: string, steps: Step[], log: string): Check {
  return check(name, rule, async (trial) => {
    const { id, epoch: firstEpoch } = await newProducer(trial)
    const partition = await trial.partition()
    const timestamp = Date.now()
    const outcomes: (number | string)[] = []
    for (const [letters, { sequence, epoch = 0 }] of steps) {
      const records = [...letters].map((value) => ({ value, timestamp }))
      outcomes.push(
        await trial.outcome(partition, buildBatch(records, { producer: { id, epoch: firstEpoch + epoch }, sequence })),
      )
    }
    trial.expect(
      'outcomes',
      outcomes,
      steps.map(([, , outcome]) => outcome),
    )
    await trial.expectLog(partition, [...log])
  })
}

/** One batch for each letter, at the sequence and offset of its place. */
function inOrder(letters: string): Step[] {
  return [...letters].map((letter, sequence) => [letter, { sequence }, sequence])
}

/** Sequences and epochs. */
export function idempotenceChecks(): Check[] {
  return [
    script(
      'sequences.in-order',
      'Sequences count records, not batches',
      [
        ['abc', { sequence: 0 }, 0],
        ['d', { sequence: 3 }, 3],
      ],
      'abcd',
    ),
    script(
      'sequences.duplicate',
      'A repeated batch gets its first offset and is stored once',
      [...inOrder('ab'), ['b', { sequence: 1 }, 1]],
      'ab',
    ),
    script(
      'sequences.last-five',
      'A repeat of any of the last five batches is recognised',
      [...inOrder('abcde'), ...inOrder('abcde')],
      'abcde',
    ),
    script(
      'sequences.older-duplicate',
      'A repeat from before the last five batches is refused',
      [...inOrder('abcdef'), ['a', { sequence: 0 }, OUT_OF_ORDER]],
      'abcdef',
    ),
    script(
      'sequences.gap',
      'A batch that skips a sequence is refused',
      [...inOrder('a'), ['c', { sequence: 2 }, OUT_OF_ORDER]],
      'a',
    ),
    script(
      'sequences.gap-filled',
      'A refused batch is stored once the gap before it is filled',
      [...inOrder('a'), ['c', { sequence: 2 }, OUT_OF_ORDER], ['b', { sequence: 1 }, 1], ['c', { sequence: 2 }, 2]],
      'abc',
    ),
    script(
      'sequences.overlap',
      'A batch that only partly repeats another is refused',
      [
        ['ab', { sequence: 0 }, 0],
        ['abc', { sequence: 0 }, OUT_OF_ORDER],
        ['bc', { sequence: 1 }, OUT_OF_ORDER],
      ],
      'ab',
    ),

    check('sequences.new-connection', 'A repeat is recognised on another connection', async (trial) => {
      const batch = buildBatch(['a'], { producer: await newProducer(trial) })
      const partition = await trial.partition()
      trial.expect('first', await trial.outcome(partition, batch), 0)
      const connection = await trial.client.newConnection(partition.leader)
      trial.expect('repeat', await trial.outcome(partition, batch, { connection }), 0)
      await trial.expectLog(partition, ['a'])
    }),

    check('sequences.per-partition', 'Each partition has its own sequences', async (trial) => {
      const producer = await newProducer(trial)
      for (const partition of await trial.topic(2)) {
        trial.expect('outcome', await trial.outcome(partition, buildBatch(['a'], { producer })), 0)
        await trial.expectLog(partition, ['a'])
      }
    }),

    check('sequences.per-producer', 'Each producer gets its own id and has its own sequences', async (trial) => {
      const [first, second] = [await newProducer(trial), await newProducer(trial)]
      trial.expect('ids differ', first.id !== second.id, true)
      const partition = await trial.partition()
      trial.expect('first', await trial.outcome(partition, buildBatch(['a'], { producer: first })), 0)
      trial.expect('second', await trial.outcome(partition, buildBatch(['b'], { producer: second })), 1)
      await trial.expectLog(partition, ['a', 'b'])
    }),

    check('sequences.unused-by-refusal', 'A refused batch uses no sequence', async (trial) => {
      const producer = await newProducer(trial)
      const partition = await trial.partition({ 'max.message.bytes': '1024' })
      const send = (value: string, sequence: number): Promise<number | string> =>
        trial.outcome(partition, buildBatch([value], { producer, sequence }))
      trial.expect(
        'outcomes',
        [await send('a', 0), await send('x'.repeat(2048), 1), await send('b', 1)],
        [0, 'MESSAGE_TOO_LARGE', 1],
      )
      await trial.expectLog(partition, ['a', 'b'])
    }),

    check('sequences.wrap', 'Sequence 0 follows 2147483647', async (trial) => {
      const producer = await newProducer(trial)
      const partition = await trial.partition()
      await trial.store(partition, ['plain'])
      const first = await trial.outcome(partition, buildBatch(['a'], { producer, sequence: LAST_SEQUENCE - 1 }))
      if (first === 'UNKNOWN_PRODUCER_ID' || first === OUT_OF_ORDER) {
        throw new Unsupported('a first sequence other than 0, as from Kafka 2.5', first)
      }
      const across = await trial.outcome(partition, buildBatch(['b', 'c'], { producer, sequence: LAST_SEQUENCE }))
      const after = await trial.outcome(partition, buildBatch(['d'], { producer, sequence: 1 }))
      trial.expect('offsets', [first, across, after], [1, 2, 4])
      await trial.expectLog(partition, ['plain', 'a', 'b', 'c', 'd'])
    }),

    script(
      'epochs.bump',
      'A higher epoch starts again at sequence 0',
      [...inOrder('a'), ['b', { sequence: 0, epoch: 1 }, 1]],
      'ab',
    ),
    script(
      'epochs.bump-mid-sequence',
      'A higher epoch that does not start at 0 is refused',
      [...inOrder('a'), ['b', { sequence: 1, epoch: 1 }, OUT_OF_ORDER]],
      'a',
    ),
    script(
      'epochs.stale',
      'A lower epoch is refused',
      [...inOrder('a'), ['b', { sequence: 0, epoch: 1 }, 1], ['c', { sequence: 1 }, 'INVALID_PRODUCER_EPOCH']],
      'ab',
    ),
  ]
}
