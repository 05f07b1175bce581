import type { Client } from './client.ts'

/** What the callers of one seed do. */
export interface Workload {
  /** Every producer so far. The last is the one at work. */
  readonly clients: readonly Client[]
  /** Offers records while faults strike. */
  work(): Promise<void>
  /** After a storm: waits for what is pending. */
  drain(): Promise<void>
  /** After the last storm: new records for every partition must be stored. */
  recover(places: readonly [topic: string, partition: number][]): Promise<void>
}
