// A freed buffer is overwritten at once, so that any later read of it shows, whether or not it has been reused by then.
import { BufferPool } from '../../lib/core/accumulator/buffer-pool.ts'

const { give } = BufferPool.prototype

BufferPool.prototype.give = function (buffer, ...rest): void {
  give.call(this, buffer.fill(0xdd), ...rest)
}
