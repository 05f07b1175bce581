import type { Transaction as MillraceTransaction, TransactionOffsets } from '../index.ts'
import { KafkaJSNonRetriableError } from './errors.ts'
import { createSender, type Destination, type SenderSettings } from './sender.ts'
import { translateError } from './translate-error.ts'
import type { Transaction } from './types.ts'
import type { Call } from './validate.ts'

function ended(): KafkaJSNonRetriableError {
  return new KafkaJSNonRetriableError('Cannot continue to use transaction once ended')
}

/** Digits will do, as in kafkajs. `Number` alone would take `null` or `''` for partition 0, and commit its offset. */
function toPartition(given: number | string): number {
  return typeof given === 'string' && given.trim() !== '' ? Number(given) : (given as number)
}

/** kafkajs's handle for an open transaction. `admit` sees each call, and throws if the producer cannot take it. */
export function wrapTransaction(
  destination: Destination & { readonly scope: MillraceTransaction },
  settings: SenderSettings,
  admit: (call: Call) => void,
): Transaction {
  const { scope, topics } = destination
  let state: 'open' | 'ending' | 'commit-failed' | 'ended' = 'open'
  let failure: Error | undefined

  function requireOpen(): void {
    if (state !== 'open') throw ended()
  }

  async function translating(step: () => Promise<void>): Promise<void> {
    try {
      await step()
    } catch (thrown) {
      throw translateError(thrown, settings)
    }
  }

  function destinationOf(call: Call): Destination {
    admit(call)
    return destination
  }

  /** A call that fails in this layer never reaches the transaction, which would commit without it. */
  function noteFailure(error: Error): void {
    failure ??= error
  }

  function readOffsets(offsets: Parameters<Transaction['sendOffsets']>[0]): TransactionOffsets {
    try {
      return {
        groupId: offsets.consumerGroupId,
        offsets: offsets.topics.flatMap(({ topic, partitions }) =>
          partitions.map(({ partition, offset }) => ({ topic, partition: toPartition(partition), nextOffset: offset })),
        ),
      }
    } catch (thrown) {
      const error = translateError(thrown, settings)
      noteFailure(error)
      throw error
    }
  }

  const sender = createSender({ ...settings, isIdempotent: true }, destinationOf, noteFailure)

  return {
    send: (record) => (state === 'open' ? sender.send(record) : Promise.reject(ended())),
    sendBatch: (batch) => (state === 'open' ? sender.sendBatch(batch) : Promise.reject(ended())),
    sendOffsets: (offsets) =>
      translating(() => {
        requireOpen()
        return scope.sendOffsets(readOffsets(offsets))
      }),
    commit: () =>
      translating(async () => {
        requireOpen()
        state = 'ending'
        try {
          // A send that was not awaited is part of the transaction too. If any never got in, the rest must not commit.
          await topics.turnsTaken()
          if (failure !== undefined) {
            await scope.abort()
            throw failure
          }
          await scope.commit()
          state = 'ended'
        } catch (thrown) {
          state = 'commit-failed'
          throw thrown
        }
      }),
    abort: () =>
      translating(() => {
        // Programs abort in the catch block around their commit.
        if (state !== 'commit-failed') requireOpen()
        state = 'ended'
        return scope.abort()
      }),
    isActive: () => state === 'open' && scope.isActive,
  }
}
