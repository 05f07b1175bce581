import v8 from 'node:v8'
import { IS_NODE } from './is-node.ts'

const ENOUGH_BYTES = 16 * 1024 * 1024
const CHECK_EVERY_MS = 50

/**
 * In a long run V8 doubles its young generation again and again, to 128 MiB on Node 24, for no gain in speed here. Its
 * limit can only be set on Node's command line, so its growth is stopped instead. Only the command may do this: the
 * setting is the whole process's.
 */
export function limitYoungGeneration(): void {
  if (!IS_NODE) return
  const timer = setInterval(() => {
    const young = v8.getHeapSpaceStatistics().find((space) => space.space_name === 'new_space')
    if (young === undefined || young.space_size < ENOUGH_BYTES) return
    v8.setFlagsFromString('--semi-space-growth-factor=1')
    clearInterval(timer)
  }, CHECK_EVERY_MS).unref()
}
