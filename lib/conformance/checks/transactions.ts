import { INIT_PRODUCER_ID } from '../../../protocol/api/init-producer-id.ts'
import { OFFSET_FETCH } from '../apis.ts'
import { readLog } from '../log.ts'
import type { Partition } from '../topics.ts'
import { type Protocol, TRANSACTION_TIMEOUT_MS, Transactor } from '../transactor.ts'
import { type Check, check, type Trial } from '../trial.ts'

/** The second is what the first was called before Kafka 2.7. */
const FENCED = ['PRODUCER_FENCED', 'INVALID_PRODUCER_EPOCH']
const FIRST_EPOCH_BUMP_VERSION = 3
const SHORT_TIMEOUT_MS = 1000
const LONGER_TIMEOUT_MS = 8000

/** Waits until the partition has no open transaction, then expects these values under `read_committed`. */
async function expectCommitted(trial: Trial, partition: Partition, values: string[]): Promise<void> {
  const { records } = await trial.client.poll(
    () => readLog(trial.client, partition, { committedOnly: true }),
    ({ hasOpenTransaction }) => hasOpenTransaction && 'the transaction is still open',
  )
  trial.expect(
    'read_committed log',
    records.map(({ value }) => value),
    values,
  )
}

/** A check that begins with `a` written in an open transaction. */
function whileOpen(
  protocol: Protocol,
  name: string,
  rule: string,
  run: (trial: Trial, producer: Transactor, partition: Partition) => Promise<void>,
): Check {
  return check(`transactions-v${protocol}.${name}`, rule, async (trial) => {
    const producer = await new Transactor(trial, protocol).start()
    const partition = await trial.partition()
    await producer.write(partition, 'a')
    await run(trial, producer, partition)
  })
}

function commonChecks(protocol: Protocol): Check[] {
  const group = `transactions-v${protocol}`
  return [
    whileOpen(protocol, 'commit', 'Committed records become visible', async (trial, producer, partition) => {
      await producer.write(partition, 'b')
      trial.expect('commit', await producer.end('commit'), 'NONE')
      await expectCommitted(trial, partition, ['a', 'b'])
    }),

    whileOpen(protocol, 'abort', 'Aborted records stay hidden', async (trial, producer, partition) => {
      trial.expect('abort', await producer.end('abort'), 'NONE')
      await trial.store(partition, ['plain'])
      await expectCommitted(trial, partition, ['plain'])
    }),

    whileOpen(
      protocol,
      'open',
      'An open transaction holds back all that follows it',
      async (trial, producer, partition) => {
        await trial.store(partition, ['plain'])
        const { records } = await readLog(trial.client, partition, { committedOnly: true })
        trial.expect(
          'read_committed log while open',
          records.map(({ value }) => value),
          [],
        )
        trial.expect('commit', await producer.end('commit'), 'NONE')
        await expectCommitted(trial, partition, ['a', 'plain'])
      },
    ),

    whileOpen(
      protocol,
      'several-topics',
      'Each decision holds for every partition of its transaction',
      async (trial, producer, partition) => {
        const other = await trial.partition()
        await producer.write(other, 'b')
        trial.expect('abort', await producer.end('abort'), 'NONE')
        await producer.write(partition, 'c')
        await producer.write(other, 'd')
        trial.expect('commit', await producer.end('commit'), 'NONE')
        await expectCommitted(trial, partition, ['c'])
        await expectCommitted(trial, other, ['d'])
      },
    ),

    whileOpen(
      protocol,
      'repeated-commit',
      'A commit can be repeated, but not turned into an abort',
      async (trial, producer, partition) => {
        const { identity } = producer
        trial.expect('commit', await producer.end('commit'), 'NONE')
        trial.expect('repeat', await producer.end('commit', identity), 'NONE')
        trial.expect('abort', await producer.end('abort', identity), 'INVALID_TXN_STATE')
        await expectCommitted(trial, partition, ['a'])
      },
    ),

    whileOpen(
      protocol,
      'fenced-write',
      "A successor aborts the open transaction and stops the old producer's writes",
      async (trial, producer, partition) => {
        const successor = await new Transactor(trial, protocol, producer.transactionalId).start()
        trial.expect('old write', await producer.produce(partition, 'zombie'), ...FENCED)
        await successor.write(partition, 'b')
        trial.expect('commit', await successor.end('commit'), 'NONE')
        await expectCommitted(trial, partition, ['b'])
      },
    ),

    whileOpen(
      protocol,
      'fenced-commit',
      "A fenced producer cannot commit its successor's transaction",
      async (trial, producer, partition) => {
        const successor = await new Transactor(trial, protocol, producer.transactionalId).start()
        await successor.write(partition, 'b')
        trial.expect('old commit', await producer.end('commit'), ...FENCED)
        trial.expect('abort', await successor.end('abort'), 'NONE')
        await expectCommitted(trial, partition, [])
      },
    ),

    check(`${group}.timeout`, 'A transaction that outlasts its timeout is aborted', async (trial) => {
      const partition = await trial.partition()
      const open = async (timeoutMs: number): Promise<Transactor> => {
        const opener = await new Transactor(trial, protocol).start(timeoutMs)
        await opener.write(partition, 'a')
        return opener
      }
      // On a slow cluster the short timeout can pass before the write arrives, which is no fault of the broker's.
      const producer = await open(SHORT_TIMEOUT_MS).catch(() => open(LONGER_TIMEOUT_MS))
      await expectCommitted(trial, partition, [])
      trial.expect('late commit', await producer.end('commit'), ...FENCED, 'INVALID_TXN_STATE')
    }),

    whileOpen(
      protocol,
      'offsets',
      "A group's offset moves with a commit, and not with an abort",
      async (trial, producer, partition) => {
        const groupId = trial.uniqueName()
        const committedOffset = async (): Promise<number> =>
          (await trial.client.coordinate({ key: groupId, keyType: 'group' }, OFFSET_FETCH, { ...partition, groupId }))
            .offset
        await producer.sendOffset(groupId, partition, 7)
        trial.expect('offset while open', await committedOffset(), -1)
        trial.expect('commit', await producer.end('commit'), 'NONE')
        await trial.client.poll(committedOffset, (offset) => offset === -1 && 'the committed offset has not appeared')
        await producer.sendOffset(groupId, partition, 9)
        trial.expect('abort', await producer.end('abort'), 'NONE')
        // A new transaction can begin only when the last one's markers are all written.
        await producer.write(partition, 'b')
        trial.expect('next commit', await producer.end('commit'), 'NONE')
        trial.expect('offset', await committedOffset(), 7)
        await expectCommitted(trial, partition, ['a', 'b'])
      },
    ),
  ]
}

/** Transactions and fencing, under both protocols. */
export function transactionChecks(): Check[] {
  return [
    ...commonChecks(1),

    whileOpen(
      1,
      'partition-not-added',
      'A write to a partition outside the transaction is refused',
      async (trial, producer) => {
        const other = await trial.partition()
        trial.expect('outcome', await producer.produce(other, 'stray'), 'INVALID_TXN_STATE', 'TRANSACTION_ABORTABLE')
        trial.expect('abort', await producer.end('abort'), 'NONE')
        await trial.expectLog(other, [])
      },
    ),

    whileOpen(
      1,
      'epoch-bump',
      'After a producer takes a new epoch, a late commit ends nothing',
      async (trial, producer, partition) => {
        trial.expect('commit', await producer.end('commit'), 'NONE')
        const seed = await trial.client.connection()
        seed.version(INIT_PRODUCER_ID, INIT_PRODUCER_ID.maxVersion, FIRST_EPOCH_BUMP_VERSION)
        const old = producer.identity
        trial.expect('bump', await producer.init(TRANSACTION_TIMEOUT_MS, old), 'NONE')
        trial.expect('epoch', producer.identity.epoch, old.epoch + 1)
        await producer.write(partition, 'b')
        trial.expect('late commit', await producer.end('commit', old), ...FENCED)
        trial.expect('abort', await producer.end('abort'), 'NONE')
        await expectCommitted(trial, partition, ['a'])
      },
    ),

    whileOpen(
      1,
      'invalid-timeout',
      'InitProducerId with a timeout of 0 is refused and fences nobody',
      async (trial, producer, partition) => {
        const rival = new Transactor(trial, 1, producer.transactionalId)
        trial.expect('InitProducerId', await rival.init(0, null), 'INVALID_TRANSACTION_TIMEOUT')
        trial.expect('commit', await producer.end('commit'), 'NONE')
        await expectCommitted(trial, partition, ['a'])
      },
    ),

    ...commonChecks(2),

    whileOpen(
      2,
      'late-requests',
      'Ending a transaction bumps the epoch, so its late requests miss the next',
      async (trial, producer, partition) => {
        const old = producer.identity
        trial.expect('commit', await producer.end('commit'), 'NONE')
        trial.expect('epoch', producer.identity.epoch, old.epoch + 1)
        await producer.write(partition, 'b')
        trial.expect('late write', await producer.produce(partition, 'late', old), ...FENCED)
        trial.expect('late commit', await producer.end('commit', old), ...FENCED)
        trial.expect('abort', await producer.end('abort'), 'NONE')
        await expectCommitted(trial, partition, ['a'])
      },
    ),
  ]
}
