import type { ConformanceReport } from '../../lib/conformance/index.ts'
import { isCodecAvailable } from '../../protocol/codecs/index.ts'

/** The checks that this Node cannot run. The codec tests run them on a Node that can. */
export const NEEDS_NEWER_NODE = isCodecAvailable('zstd') ? [] : ['codecs.zstd', 'codecs.zstd-old-version']

/** The names of the checks with this status. */
export function namesOf({ results }: ConformanceReport, wanted: string): string[] {
  return results.filter(({ status }) => status === wanted).map(({ name }) => name)
}
