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

/** Counts the bytes of one spool, on disk and on their way there, and decides whether there is room for more. */
export class Usage {
  /** Changes whenever room may have come free. */
  readonly room: Watch
  readonly #maxBytes: number
  readonly #counts = { bytes: 0, unsyncedBytes: 0, appended: 0, syncs: 0 }
  /** The unsynced bytes whose write has not begun. */
  #queuedBytes = 0

  constructor(maxBytes: number, clock: Clock) {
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

  /** Whether writers should wait. A nearly full spool is worth waiting for only while delivery can free some of it. */
  isCongested(isDelivering: boolean): boolean {
    const { bytes, unsyncedBytes } = this.#counts
    if (this.#queuedBytes > HIGH_WATER_BYTES || unsyncedBytes > MAX_UNSYNCED_BYTES / 2) return true
    return bytes > (this.#maxBytes / 8) * 7 && (isDelivering || unsyncedBytes > 0)
  }

  /** Throws unless there is room for the record and a new segment's header. Returns at least the entry's size. */
  requireRoom(topic: string, fields: Fields): number {
    const { bytes, unsyncedBytes } = this.#counts
    const diskBytes = this.#maxBytes - headerBytesOf(topic)
    const roomBytes = Math.min(diskBytes - bytes, MAX_UNSYNCED_BYTES - unsyncedBytes)
    const roughBytes = entryBytes(fields, false)
    const neededBytes = roughBytes <= roomBytes ? roughBytes : entryBytes(fields, true)
    if (neededBytes <= roomBytes) return neededBytes
    if (neededBytes > Math.min(diskBytes, MAX_UNSYNCED_BYTES)) {
      const limit = diskBytes < MAX_UNSYNCED_BYTES ? `maxBytes of ${this.#maxBytes}` : `limit of ${MAX_UNSYNCED_BYTES}`
      const message = `The record takes ${neededBytes} bytes on disk, and would never fit the spool's ${limit}. Send less.`
      throw new ProducerError('RECORD_TOO_LARGE', message)
    }
    const message =
      neededBytes > diskBytes - bytes
        ? `The spool holds ${bytes} bytes, and maxBytes is ${this.#maxBytes}. See in stats() what holds the records up, discard set-aside ones, or raise the limit.`
        : `The spool has ${unsyncedBytes} bytes waiting for the disk. Wait for drained() when write() returns false, or keep fewer appends pending.`
    throw new ProducerError('BUFFER_FULL', message, { retriable: true })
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

  /** Files were found, replaced or deleted. */
  resized(addedBytes: number): void {
    this.#counts.bytes += addedBytes
    this.room.changed()
  }
}
