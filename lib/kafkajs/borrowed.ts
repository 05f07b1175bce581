// The adapter drives producers through the public API alone. These are stateless helpers.
export { errorName } from '../../protocol/error-codes.ts'
export { clearTimeout, monotonicMs, setTimeout, sleep } from '../node/timers.ts'
