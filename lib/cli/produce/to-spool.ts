import { setImmediate as nextTurn } from 'node:timers/promises'
import { withDetails } from '../../api/errors.ts'
import type { ProducerError } from '../../index.ts'
import type { Spooling } from '../spooling.ts'
import type { Terminal } from '../terminal.ts'
import { type Account, type Destination, type Template, toProducerRecord } from './destination.ts'

/** The share of its limit at which a spool makes its writer wait for Kafka. */
const FULL_SHARE = 7 / 8

/** Here a record counts as stored once it is synced to disk. `sourcePosition` gives that of the record being put. */
export function toSpool(
  { spool }: Spooling,
  template: Template,
  account: Account,
  terminal: Terminal,
  sourcePosition?: () => string,
): Destination {
  const unsynced = { count: 0, first: 0, last: 0 }
  let syncing: Promise<void> | null = null
  let diskFault: ProducerError | null = null
  let wasFull = false

  async function syncAll(): Promise<void> {
    await nextTurn()
    while (unsynced.count > 0) {
      const { count, first, last } = unsynced
      unsynced.count = 0
      // A fault is told once and may be that of later records, so from then on none is sure.
      await spool.sync().catch((error: ProducerError) => {
        diskFault ??= withDetails(error, { outcome: 'unknown' })
      })
      if (diskFault === null) account.store(count, last)
      else account.fail([first], diskFault, count)
    }
    syncing = null
  }

  return {
    put(position, key, value, extras) {
      try {
        const hasRoom = spool.write(
          toProducerRecord(template, key, value, extras),
          sourcePosition && { position: sourcePosition() },
        )
        if (unsynced.count++ === 0) unsynced.first = position
        unsynced.last = position
        syncing ??= syncAll()
        return hasRoom
      } catch (error) {
        account.fail([position], error as ProducerError)
        return false
      }
    },
    drained() {
      const { bytes, maxBytes } = spool.stats()
      if (!wasFull && bytes > maxBytes * FULL_SHARE) {
        wasFull = true
        terminal.note('The spool is nearly full, so reading waits for Kafka. --spool-mib sets its size.')
      }
      return spool.drained()
    },
    finish: async () => syncing ?? undefined,
  }
}
