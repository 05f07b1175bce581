import type { AnyTopic, Bytes, FaultStats, Logger, Producer, ProducerError } from '../index.ts'

/** The options of `Spool.open`. An unknown one, or a wrong type or range, rejects with `INVALID_CONFIG`. */
export interface SpoolOptions<Key = Bytes, Value = Bytes> {
  /** The spool's folder, on a local disk. It is made if it is missing. One process uses it at a time. */
  dir: string
  /** Delivers the records, exactly once if it has a `transactionalId`. Its serializers run at `append`. Close the spool first, then the producer. */
  producer: Producer<Key, Value>
  /** The limit on the files that hold records, set-aside ones included. Default 1 GiB. */
  maxBytes?: number | undefined
  /** At `maxBytes`: `'refuse'`, the default, fails new records with `BUFFER_FULL`; `'drop-oldest'` makes room for them. */
  whenFull?: 'refuse' | 'drop-oldest' | undefined
  /** Records that have waited this long since their append are dropped. Default `Infinity`. */
  maxAgeMs?: number | undefined
  /** The size at which a new file is begun. Default: a sixteenth of `maxBytes`, and at most 64 MiB. */
  segmentBytes?: number | undefined
  /** The name of a header to add to each record. Its value is unique to the record and the same in every repeat. */
  idHeader?: string | undefined
  /** How many times running the process may die on one record before that record is set aside. Default 3. */
  maxCrashes?: number | undefined
  /** Hears of each record that has been set aside. It is not awaited; if it fails, that is logged. */
  onRejected?: ((record: RejectedRecord, error: ProducerError) => unknown) | undefined
  /** Hears of each run of records that has been dropped. It is not awaited; if it fails, that is logged. */
  onDropped?: ((drop: Drop) => unknown) | undefined
  /** Hears of each damaged stretch of a file. It is not awaited; if it fails, that is logged. */
  onDamage?: ((damage: Damage) => unknown) | undefined
  /** Hears of records that an exactly-once spool sends again because it cannot tell whether Kafka has them. It is not awaited. */
  onUndecided?: ((undecided: { topic: string; records: number }) => unknown) | undefined
  /** Where to log set-aside records, drops, damage and disk faults. Default nowhere. */
  logger?: Logger | undefined
}

/** The options of `spool.append` and `spool.write`. */
export interface AppendOptions {
  /** Where the source stands after this record, as text of up to 2,048 bytes. It is stored with the record or not at all. */
  position?: string | undefined
}

/** The options of `spool.close`. */
export interface SpoolCloseOptions {
  /** How long to wait for records that are on their way to Kafka, so that they do not repeat. Default 5,000. */
  timeoutMs?: number | undefined
}

/** A record on disk. */
export interface SpooledRecord {
  /** The value that `idHeader` gives it. Once it is set aside, this names it to `resend` and `discard`. */
  id: string
  /** The topic's name. */
  topic: string
  /** Present if the record named its partition. */
  partition?: number
  /** The key's bytes, after any serializer. */
  key: Buffer | null
  /** The value's bytes, after any serializer. */
  value: Buffer | null
  /** In order. */
  headers: [name: string, value: Buffer | null][]
  /** Epoch milliseconds. */
  timestamp: number
}

/** A record that waits for Kafka. */
export interface WaitingRecord extends SpooledRecord {
  /** When it was appended, in epoch milliseconds. */
  appendedAt: number
  /** The position that it was appended with. */
  position: string | null
}

/** Chooses among the waiting records. */
export interface WaitingFilter {
  /** Only this topic's. */
  topic?: AnyTopic | undefined
}

/** The oldest waiting records of a topic, which have been given up. */
export interface Drop {
  /** The topic's name. */
  topic: string
  /** How many. */
  records: number
  /** Whether `whenFull`, `maxAgeMs` or `purge` dropped them. */
  reason: 'full' | 'age' | 'purge'
}

/** A record that has been set aside. */
export interface RejectedRecord extends SpooledRecord {
  /** Why it was set aside. The code is `SPOOL_FAILED` if the process kept dying on it. */
  error: ProducerError
  /** When it was set aside, in epoch milliseconds. */
  rejectedAt: number
}

/** Chooses among the set-aside records. With neither field, all are chosen. */
export interface RejectedFilter {
  /** Only this topic's. */
  topic?: AnyTopic | undefined
  /** Only those with these ids. */
  ids?: readonly string[] | undefined
}

/** A stretch of a topic's log that could not be read. */
export interface Damage {
  /** The topic's name. */
  topic: string
  /** How many records it held. They are not delivered. */
  records: number
  /** Its size. 0 if the bytes are missing altogether. */
  bytes: number
  /** The file that keeps a copy of it, until someone deletes that. */
  path: string
}

/** What lies on disk, for one topic or for all. */
export interface SpoolGauges {
  /** Records that are on disk and not known to be in Kafka. */
  pending: number
  /** Records that are set aside. */
  rejected: number
  /** Damaged stretches that are kept for inspection. */
  damaged: number
  /** The size of the files that hold records, which is what counts against `maxBytes`. */
  bytes: number
  /** How long ago the oldest pending record was appended. 0 if there is none. */
  oldestAgeMs: number
}

/** What `inspectSpool` found. */
export interface SpoolContents extends SpoolGauges {
  /** The version of the format on disk. */
  format: number
  /** By name. `folder` is the path of the topic's folder, and `position` is what `lastPosition` would give. */
  topics: Record<string, SpoolGauges & { folder: string; position: string | null }>
}

/** One topic in `spool.stats()`. */
export interface SpoolTopicStats extends SpoolGauges {
  /** What holds its records up, if anything: an outage, a missing topic or permission, or the disk. */
  fault: FaultStats | null
}

/** A plain snapshot of an open spool. */
export interface SpoolStats extends SpoolGauges {
  /** The limit on `bytes`. */
  maxBytes: number
  /** Gauge: accepted bytes that are not yet synced to disk. */
  unsyncedBytes: number
  /** Counter since `open`: records synced to disk. */
  appended: number
  /** Counter since `open`: records that Kafka acknowledged. */
  delivered: number
  /** Counter since `open`: records dropped by `whenFull`, `maxAgeMs` or `purge`. */
  dropped: number
  /** Counter since `open`: records that were reported to `onUndecided`. */
  undecided: number
  /** Counter since `open`: syncs made for appends. */
  syncs: number
  /** The bytes of unfinished writes that `open` cut off. */
  tornBytes: number
  /** By name. A topic is forgotten once it has had nothing to keep for ten seconds. */
  topics: Record<string, SpoolTopicStats>
}
