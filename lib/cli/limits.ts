import type { Limit, Producer } from '../index.ts'

const SAMPLE_MS = 100

export const LIMIT_ADVICE: Record<Limit, string> = {
  'event-loop': 'this process is busy all the time. Run several to load the cluster further.',
  commit: 'the brokers take their time to store and replicate. Add brokers, or compress.',
  network: 'the distance or the bandwidth to the brokers. Compress, or run nearer to them.',
  partition: 'a partition carries all that it can. Use a topic with more partitions.',
  'old-timestamps': 'records over 12 hours old go one batch at a time.',
  quota: 'the brokers are throttling this client. Raise its quota, or compress.',
  fault: 'a broker or a partition is failing. Run millrace doctor.',
  option: 'a size or count in your settings, or having no idempotence. Try the defaults.',
}

/** Samples what holds a topic up. `stop` gives the most frequent answer, or `null` if there was never a backlog. */
export function watchLimits(producer: Producer, topic: string): { stop(): Limit | null } {
  const counts = new Map<Limit, number>()
  const timer = setInterval(() => {
    const limit = producer.stats().topics[topic]?.limitedBy
    if (limit) counts.set(limit, (counts.get(limit) ?? 0) + 1)
  }, SAMPLE_MS).unref()
  return {
    stop() {
      clearInterval(timer)
      return [...counts].sort(([, one], [, other]) => other - one)[0]?.[0] ?? null
    },
  }
}
