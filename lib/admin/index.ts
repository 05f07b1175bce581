export { type Drift, type EnsuredTopics, ensureTopics } from './ensure-topics.ts'
export { type CommittedOffset, readOffsets } from './offsets.ts'
export { AdminSession } from './session.ts'
export { checkWritable } from './writable.ts'
