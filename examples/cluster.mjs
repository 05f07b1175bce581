// The examples run as they are: against the cluster in KAFKA_BROKERS, or else against an embedded one.
import { startCluster } from 'millrace/testing'

/** Gives `brokers`, and `close` for when the example is done. `topics` is for the embedded cluster. */
export async function findCluster(topics = {}) {
  const brokers = process.env.KAFKA_BROKERS
  return brokers ? { brokers, close: async () => {} } : startCluster({ topics })
}
