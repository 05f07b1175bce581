import { ProducerError } from '../../index.ts'
import type { Clock } from '../host.ts'
import { Watch } from '../tasks.ts'
import { entryBytes, type Fields } from './entry.ts'
import { headerBytesOf } from './header.ts'

/** `write` returns false once this much waits behind the writes that are under way. */
const HIGH_WATER_BYTES = 4 * 2 ** 20
/** It also returns false once for each so many bytes, because a write to disk moves on only when the event loop turns. */
const TURN_BYTES = 256 * 1024
/** The limit on memory held for records that are not synced, and so on one record. */
const MAX_UNSYNCED_BYTES = 256 * 2 ** 20
/** This much of `maxBytes` is kept for topics that are not stuck. */
const KEPT_SHARE = 1 / 16

/** What the room for a record depends on, in its topic. It is asked only when the spool is nearly full. */
export interface Tenant {
  readonly bytes: number
  /** Whether Kafka has taken some of its records just lately. */
  readonly isFlowing: boolean
  /** Whether its records have waited a while, and Kafka has taken none. */
  readonly isStalled: boolean
  /** Whether waiting can free any of its bytes. */
  readonly isDelivering: boolean
}

/** Counts the bytes of one spool, on disk and on their way there, and decides whether there is room for more. */
export class Usage {
  /** Changes whenever room may have come free. */
  readonly room: Watch
  readonly dropsOldest: boolean
  readonly #maxBytes: number
  readonly #counts = { bytes: 0, unsyncedBytes: 0, appended: 0, syncs: 0 }
  /** The unsynced bytes whose write has not begun. */
  #queuedBytes = 0
  #setAsideBytes = 0

  constructor(maxBytes: number, dropsOldest: boolean, clock: Clock) {
    this.dropsOldest = dropsOldest
    this.#maxBytes = maxBytes
    this.room = new Watch(clock)
  }

  get counts(): Readonly<Record<'bytes' | 'unsyncedBytes' | 'appended' | 'syncs', number>> {
    return this.#counts
  }

  /** A writer must let the event loop turn whenever this number changes. */
  get turn(): number {
    return (this.#queuedBytes / TURN_BYTES) | 0
  }

  /** Whether a delivered segment should be deleted at once, even though it could take more records. */
  get isCrowded(): boolean {
    return this.#counts.bytes > this.#maxBytes / 2
  }

  /** Space is freed a segment at a time, so several must fit in the share that is kept for topics that flow. */
  segmentBytesFor(usualBytes: number): number {
    const isNearlyFull = this.#counts.bytes > (this.#maxBytes / 8) * 7 && !this.dropsOldest
    return isNearlyFull ? Math.min(usualBytes, (this.#maxBytes * KEPT_SHARE) / 8) : usualBytes
  }

  /** Whether the files would pass `maxBytes` with the writes that are about to begin. */
  get isOverfull(): boolean {
    return this.#counts.bytes - this.#queuedBytes > this.#maxBytes
  }

  /** Whether a topic's writer should wait. In a nearly full spool, a topic that flows and holds little need not. */
  isCongested(tenant: Tenant | undefined, isAnyDelivering: boolean): boolean {
    const { bytes, unsyncedBytes } = this.#counts
    const maxBytes = this.#maxBytes
    if (this.#queuedBytes > HIGH_WATER_BYTES || unsyncedBytes > MAX_UNSYNCED_BYTES / 2) return true
    if (bytes <= (maxBytes / 8) * 7 || this.dropsOldest) return false
    if (tenant?.isDelivering && (tenant.bytes > maxBytes / 128 || tenant.isStalled)) return true
    return bytes > (maxBytes / 32) * 31 && (isAnyDelivering || unsyncedBytes > 0)
  }

  /** Throws unless there is room for the record and a new segment's header. Returns at least the entry's size. */
  requireRoom(topic: string, fields: Fields, tenant: Tenant | undefined): number {
    const { bytes, unsyncedBytes } = this.#counts
    const diskBytes = this.#maxBytes - headerBytesOf(topic)
    const freeBytes = diskBytes - (this.dropsOldest ? this.#setAsideBytes : bytes)
    const keptBytes = this.dropsOldest || diskBytes === Number.POSITIVE_INFINITY ? 0 : this.#maxBytes * KEPT_SHARE
    const memoryBytes = MAX_UNSYNCED_BYTES - unsyncedBytes
    const roughBytes = entryBytes(fields, false)
    if (roughBytes <= Math.min(freeBytes - keptBytes, memoryBytes)) return roughBytes
    const neededBytes = entryBytes(fields, true)
    const isShutOut = neededBytes > freeBytes - keptBytes && tenant !== undefined && this.#isStuck(tenant)
    if (neededBytes <= Math.min(freeBytes, memoryBytes) && !isShutOut) return neededBytes
    if (neededBytes > Math.min(diskBytes, MAX_UNSYNCED_BYTES)) {
      const limit = diskBytes < MAX_UNSYNCED_BYTES ? `maxBytes of ${this.#maxBytes}` : `limit of ${MAX_UNSYNCED_BYTES}`
      const message = `The record takes ${neededBytes} bytes on disk, and would never fit the spool's ${limit}. Send less.`
      throw new ProducerError('RECORD_TOO_LARGE', message)
    }
    const kept = neededBytes <= freeBytes ? ' The last sixteenth is kept for topics that Kafka is taking.' : ''
    const message =
      neededBytes > freeBytes || isShutOut
        ? `The spool holds ${bytes} bytes, and maxBytes is ${this.#maxBytes}.${kept} See in stats() what holds the records up, purge them, discard set-aside ones, or raise the limit.`
        : `The spool has ${unsyncedBytes} bytes waiting for the disk. Wait for drained() when write() returns false, or keep fewer appends pending.`
    throw new ProducerError('BUFFER_FULL', message, { retriable: true })
  }

  /** A quick writer could fill the spool before its topic has had time to stall, so holding much counts too. */
  #isStuck(tenant: Tenant): boolean {
    return tenant.isStalled || (tenant.isDelivering && !tenant.isFlowing && tenant.bytes > this.#maxBytes / 64)
  }

  /** Appended bytes pass through `queued`, `dequeued`, and then `synced` or `dropped`. */
  queued(bytes: number): void {
    this.#counts.bytes += bytes
    this.#counts.unsyncedBytes += bytes
    this.#queuedBytes += bytes
  }

  dequeued(bytes: number): void {
    this.#queuedBytes -= bytes
    this.room.changed()
  }

  synced(bytes: number, records: number): void {
    this.#counts.unsyncedBytes -= bytes
    this.#counts.appended += records
    this.#counts.syncs++
  }

  dropped(bytes: number): void {
    this.#counts.unsyncedBytes -= bytes
    this.resized(-bytes)
  }

  setAsideResized(addedBytes: number): void {
    this.#setAsideBytes += addedBytes
    this.resized(addedBytes)
  }

  /** Files were found, replaced or deleted. */
  resized(addedBytes: number): void {
    this.#counts.bytes += addedBytes
    this.room.changed()
  }
}
