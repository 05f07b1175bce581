// The spool drives the producer through the public API alone. These are stateless helpers, shared so that `append`
// refuses what `send` refuses, in the same words, and so that neither waits on a test's fake timers.
export { crc32c, createArena, kernelFor } from '../../protocol/kernels/index.ts'
export { messageOf, withDetails } from '../api/errors.ts'
export { serialize } from '../api/serializers.ts'
export { kindOf, OptionReader } from '../config/option-reader.ts'
export { faultInTopicName } from '../config/settings.ts'
export {
  checkPartition,
  checkTimestamp,
  headerEntries,
  invalidRecord,
  toBuffer,
} from '../core/accumulator/record-stager.ts'
export { clearInterval, clearTimeout, monotonicMs, nextTurn, setInterval, setTimeout, sleep } from '../node/timers.ts'
export { abortedError, checkSignal, onAbort } from '../producer/signals.ts'
