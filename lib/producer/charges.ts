// What scopes and calls hold on the heap, measured on V8 and rounded up. It counts against maxBufferBytes.

export const REPORT_BYTES = 256
export const HOOK_BYTES = 192
export const FLUSH_BYTES = 512
/** For each scope's records between two flushes. */
export const FLUSH_GROUP_BYTES = 192
/** A scope is charged these, as far as it has them, while it has records pending. */
export const SCOPE_BYTES = 512
export const HANDLER_BYTES = 384
export const DRAIN_BYTES = 1024
export const SEND_ALL_BYTES = 2048
export const STREAM_BYTES = 1024
