// The adapter drives producers through the public API alone. This is a stateless table.
export { errorName } from '../../protocol/error-codes.ts'
