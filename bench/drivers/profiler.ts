import { writeFileSync } from 'node:fs'

/** Does `work` under V8's CPU profiler or its allocation sampler, and writes the profile to `file`. */
export async function profiled<Result>(kind: string, file: string, work: () => Promise<Result>): Promise<Result> {
  // Loaded late, so that it adds nothing to the time from start to first acknowledgement.
  const { Session } = await import('node:inspector/promises')
  const session = new Session()
  session.connect()
  if (kind === 'cpu') {
    await session.post('Profiler.enable')
    await session.post('Profiler.setSamplingInterval', { interval: 200 })
    await session.post('Profiler.start')
  } else {
    // By default the sampler reports only what is still alive, and garbage is the point.
    const garbageToo = { includeObjectsCollectedByMajorGC: true, includeObjectsCollectedByMinorGC: true }
    await session.post('HeapProfiler.startSampling', { samplingInterval: 16_384, ...garbageToo })
  }
  const result = await work()
  const { profile } = await (kind === 'cpu' ? session.post('Profiler.stop') : session.post('HeapProfiler.stopSampling'))
  session.disconnect()
  writeFileSync(file, JSON.stringify(profile))
  return result
}
