import type { TopicPartition } from './make-up.ts'

/** What the callers of one seed do. */
export interface Workload {
  /** Offers records while faults strike. */
  work(): Promise<void>
  /** After a storm: waits for what is pending. */
  drain(): Promise<void>
  /** After the last storm: tries until a new record is stored in each partition, or the time has come. */
  recover(places: readonly TopicPartition[], untilMs: number): Promise<void>
}
