import { PRODUCE } from '../../../protocol/api/produce.ts'
import { AT } from '../../testing/wire/batch.ts'
import { buildBatch, corruptBatch } from '../batch.ts'
import { type Check, check, outcomeOf } from '../trial.ts'
import { neighbours } from './requests.ts'

/** This version brought INVALID_RECORD and the list of offending records (KIP-467). */
const FIRST_RECORD_ERRORS_VERSION = 8
const CONTROL_FLAG = 0x20
const LIMIT_BYTES = 4096
const LIMITED = { 'max.message.bytes': String(LIMIT_BYTES) }
const COMPACTED = { 'cleanup.policy': 'compact' }

/** A check that a malformed batch is refused whole. */
function invalid(name: string, rule: string, batch: () => Buffer): Check {
  return check(`validation.${name}`, rule, async (trial) => {
    const partition = await trial.partition()
    const version = (await trial.client.connection(partition.leader)).version(PRODUCE)
    const error = version >= FIRST_RECORD_ERRORS_VERSION ? 'INVALID_RECORD' : 'CORRUPT_MESSAGE'
    trial.expect('outcome', await trial.outcome(partition, batch()), error)
    await trial.expectLog(partition, [])
  })
}

/** The value that makes a batch of exactly `bytes`. */
function valueForBatchOf(bytes: number): string {
  const overheadBytes = buildBatch(['x'.repeat(bytes)]).length - bytes
  return 'x'.repeat(bytes - overheadBytes)
}

/** Batches that must be refused, and the limit on their size. */
export function validationChecks(): Check[] {
  return [
    check('validation.crc', 'A batch with a wrong CRC is refused', async (trial) => {
      const partition = await trial.partition()
      trial.expect('outcome', await trial.outcome(partition, corruptBatch('a')), 'CORRUPT_MESSAGE')
      await trial.expectLog(partition, [])
    }),
    invalid('no-records', 'A batch with no records is refused', () => buildBatch([])),
    invalid('record-count', 'A count that disagrees with lastOffsetDelta is refused', () =>
      buildBatch(['a', 'b'], { tamper: (batch) => batch.writeInt32BE(5, AT.lastOffsetDelta) }),
    ),
    invalid('record-size', 'A record whose size field is wrong is refused', () =>
      // The size is a zigzag varint, so 2 more claims one more byte.
      buildBatch(['a', 'b'], { tamper: (batch) => batch.writeUInt8(batch[AT.records] + 2, AT.records) }),
    ),
    invalid('trailing-bytes', 'Bytes after the last record are refused', () =>
      buildBatch(['a'], { payload: (records) => Buffer.concat([records, Buffer.alloc(3)]) }),
    ),
    invalid('base-offset', 'A base offset other than 0 is refused', () =>
      buildBatch(['a'], { tamper: (batch) => batch.writeBigInt64BE(7n, AT.baseOffset) }),
    ),
    invalid('control-batch', 'A client may not write a control batch', () =>
      buildBatch([{ key: '\0\0\0\x01', value: '\0\0\0\0\0\0' }], {
        tamper: (batch) => batch.writeInt16BE(CONTROL_FLAG, AT.attributes),
      }),
    ),
    invalid('two-batches', 'Two batches for one partition in one request are refused', () =>
      Buffer.concat([buildBatch(['a']), buildBatch(['b'])]),
    ),

    check('validation.compacted-null-key', 'A null key on a compacted topic refuses its whole batch', async (trial) => {
      const partition = await trial.partition(COMPACTED)
      const version = (await trial.client.connection(partition.leader)).version(PRODUCE)
      const answer = await trial.produce(
        partition,
        buildBatch([
          { key: 'k', value: 'a' },
          { key: null, value: 'b' },
        ]),
      )
      if (version >= FIRST_RECORD_ERRORS_VERSION) {
        trial.expect('outcome', outcomeOf(answer), 'INVALID_RECORD')
        trial.expect(
          'records blamed',
          answer.recordErrors.map(({ index }) => index),
          [1],
        )
      } else {
        trial.expect('outcome', outcomeOf(answer), 'CORRUPT_MESSAGE')
      }
      await trial.expectLog(partition, [])
    }),

    check('sizes.at-limit', 'A batch of exactly max.message.bytes is stored', async (trial) => {
      const partition = await trial.partition(LIMITED)
      const value = valueForBatchOf(LIMIT_BYTES)
      trial.expect('outcome', await trial.outcome(partition, buildBatch([value])), 0)
      await trial.expectLog(partition, [value])
    }),

    check('sizes.over-limit', 'A batch one byte over max.message.bytes is refused', async (trial) => {
      const partition = await trial.partition(LIMITED)
      trial.expect(
        'outcome',
        await trial.outcome(partition, buildBatch([valueForBatchOf(LIMIT_BYTES + 1)])),
        'MESSAGE_TOO_LARGE',
      )
      await trial.expectLog(partition, [])
    }),

    check('sizes.whole-batch', 'The limit applies to the batch, not to each record', async (trial) => {
      const partition = await trial.partition(LIMITED)
      const batch = buildBatch(Array(5).fill('x'.repeat(LIMIT_BYTES / 4)))
      trial.expect('outcome', await trial.outcome(partition, batch), 'MESSAGE_TOO_LARGE')
      await trial.expectLog(partition, [])
    }),

    check('sizes.compressed', 'The limit applies after compression', async (trial) => {
      const partition = await trial.partition(LIMITED)
      const value = 'x'.repeat(10 * LIMIT_BYTES)
      trial.expect('outcome', await trial.outcome(partition, buildBatch([value], { codec: 'gzip' })), 0)
      await trial.expectLog(partition, [value])
    }),

    check('sizes.per-partition', 'The limit applies to each batch, not to the request', async (trial) => {
      const partitions = await neighbours(trial, LIMITED)
      const value = valueForBatchOf(LIMIT_BYTES - 100)
      const answers = await trial.produceMany(partitions.map((partition) => [partition, buildBatch([value])]))
      trial.expect('offsets', answers.map(outcomeOf), [0, 0])
      for (const partition of partitions) await trial.expectLog(partition, [value])
    }),
  ]
}
