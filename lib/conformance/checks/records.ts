import { type BatchOptions, buildBatch, completeRecord, type RecordSpec } from '../batch.ts'
import { readLog } from '../log.ts'
import { type Check, check, outcomeOf } from '../trial.ts'

const MINUTE_MS = 60_000
const HOUR_MS = 60 * MINUTE_MS

/** A check that records come back exactly as they were sent, at offsets from 0. */
export function roundTrip(
  name: string,
  rule: string,
  specs: (nowMs: number) => RecordSpec[],
  { configs, ...options }: BatchOptions & { configs?: Record<string, string> } = {},
): Check {
  return check(name, rule, async (trial) => {
    const nowMs = Date.now()
    const sent = specs(nowMs).map((spec) => completeRecord(spec, nowMs))
    const batch = buildBatch(sent, options)
    const partition = await trial.partition(configs)
    trial.expect('outcome', await trial.outcome(partition, batch), 0)
    const { records } = await readLog(trial.client, partition)
    trial.expect(
      'log',
      records,
      sent.map((record, offset) => ({ offset, ...record })),
    )
  })
}

/** What a record may hold. */
export function recordChecks(): Check[] {
  const everyByte = String.fromCharCode(...Array(256).keys())
  return [
    roundTrip('records.null-key', 'A null key stays null', () => [{ key: null, value: 'a' }]),
    roundTrip('records.empty-key', 'An empty key stays empty', () => [{ key: '', value: 'a' }]),
    roundTrip('records.null-value', 'A null value stays null', () => [{ key: 'k', value: null }]),
    roundTrip('records.empty-value', 'An empty value stays empty', () => [{ key: 'k', value: '' }]),
    roundTrip('records.binary', 'Keys, values and headers may hold any bytes', () => [
      { key: everyByte, value: everyByte, headers: [['h', everyByte]] },
    ]),
    roundTrip('records.header-order', 'Headers keep their order, and names may repeat', () => [
      {
        headers: [
          ['b', '1'],
          ['a', '2'],
          ['b', '3'],
        ],
      },
    ]),
    roundTrip('records.header-null-and-empty', 'Null and empty header values stay apart', () => [
      {
        headers: [
          ['null', null],
          ['empty', ''],
          ['', 'no name'],
        ],
      },
    ]),
    roundTrip('records.header-names', 'Header names are UTF-8', () => [{ headers: [['clé-鍵-🔑', 'a']] }]),
    roundTrip('records.many', 'A batch of 10,000 records gets consecutive offsets', () =>
      Array.from({ length: 10_000 }, (_, index) => String(index)),
    ),
    roundTrip(
      'records.tombstone',
      'A compacted topic takes tombstones and empty keys',
      () => [
        { key: 'k', value: null },
        { key: '', value: 'a' },
      ],
      { configs: { 'cleanup.policy': 'compact' } },
    ),

    roundTrip('timestamps.create-time', "The producer's timestamps are kept to the millisecond", (nowMs) => [
      { timestamp: nowMs - HOUR_MS },
      { timestamp: nowMs - 1 },
    ]),
    roundTrip('timestamps.unordered', "A record may be older than its batch's first", (nowMs) => [
      { timestamp: nowMs },
      { timestamp: nowMs - HOUR_MS },
      { timestamp: nowMs - MINUTE_MS },
    ]),
    roundTrip('timestamps.wide-delta', 'Timestamps in one batch may differ by more than 32 bits', (nowMs) => [
      { timestamp: nowMs - 2 ** 33 },
      { timestamp: nowMs },
    ]),
    roundTrip('timestamps.none', 'A timestamp of -1 is kept', () => [{ timestamp: -1 }]),

    check('timestamps.log-append-time', 'A LogAppendTime topic stamps records, and reports the time', async (trial) => {
      const partition = await trial.partition({ 'message.timestamp.type': 'LogAppendTime' })
      const answer = await trial.produce(partition, buildBatch([{ timestamp: 1000 }, { timestamp: 2000 }]))
      trial.expect('outcome', outcomeOf(answer), 0)
      trial.expect("the broker's time is reported", answer.logAppendTimeMs > 2000, true)
      const { records } = await readLog(trial.client, partition)
      trial.expect(
        'timestamps',
        records.map(({ timestamp }) => timestamp),
        [answer.logAppendTimeMs, answer.logAppendTimeMs],
      )
    }),

    check('timestamps.too-far-ahead', 'A timestamp beyond message.timestamp.after.max.ms is refused', async (trial) => {
      const partition = await trial.partition({ 'message.timestamp.after.max.ms': String(HOUR_MS) })
      const batch = buildBatch(['a', { value: 'b', timestamp: Date.now() + 48 * HOUR_MS }])
      trial.expect('outcome', await trial.outcome(partition, batch), 'INVALID_TIMESTAMP')
      await trial.expectLog(partition, [])
    }),
  ]
}
