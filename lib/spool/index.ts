export { inspectSpool, listRejected, listWaiting } from './inspect.ts'
export { Spool } from './spool.ts'
export type * from './types.ts'
