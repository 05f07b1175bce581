import type { LinkOptions } from './link/link.ts'
import type { SinkOptions } from './sink/sink.ts'

/** A sink, perhaps behind a link; or real Kafka, as one broker or as three with a round trip between them. */
export type BrokerPlan = { title: string; description: string } & (
  | { sink: SinkOptions; link?: LinkOptions }
  | { brokers: 1 }
  | { brokers: 3; apartMs: number }
)

const FAR: LinkOptions = { roundTripMs: 100, bulk: 'requests' }

function replicated(apartMs: number): BrokerPlan {
  const description = `three brokers on this machine, ${apartMs} ms apart, replication 3, min.insync.replicas=2`
  return { title: `Three brokers, ${apartMs} ms apart`, description, brokers: 3, apartMs }
}

const PLANS = {
  sink: { title: 'Sink', description: 'acknowledges at once', sink: {} },
  kafka: { title: 'Kafka', description: 'one broker on this machine', brokers: 1 },
  slow: {
    title: 'Slow sink',
    description: "takes 10 ms over each Produce, and only then reads the connection's next request",
    sink: { commitMs: 10 },
  },
  concurrent: {
    title: 'Concurrent slow sink',
    description: "takes 10 ms over each Produce, and works on a connection's requests together",
    sink: { commitMs: 10, isConcurrent: true },
  },
  far: { title: 'Far sink', description: 'a round trip of 100 ms away', sink: {}, link: FAR },
  narrow: {
    title: 'Far sink, bounded window',
    description: 'a round trip of 100 ms away, with a window of 2 MiB for each connection',
    sink: {},
    link: { ...FAR, windowBytes: 2 * 2 ** 20 },
  },
  zones: replicated(2),
  regions: replicated(20),
} satisfies Record<string, BrokerPlan>

export type BrokerKind = keyof typeof PLANS

/** Every broker that the harness can start. */
export const BROKER_PLANS: Record<BrokerKind, BrokerPlan> = PLANS
export const BROKER_KINDS = Object.keys(PLANS) as BrokerKind[]

export function isRealKafka(kind: BrokerKind): boolean {
  return 'brokers' in BROKER_PLANS[kind]
}
