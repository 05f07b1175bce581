const NO_RETRY_COUNT = 'There is no retry count: a record is retried until deliveryTimeoutMs.'

/** What people bring along from other clients, and what to tell them. */
export const FOREIGN_OPTIONS: Readonly<Record<string, string>> = {
  priority: 'It belongs to one topic: topics: { name: { priority } }.',
  ssl: 'Did you mean tls?',
  retry: NO_RETRY_COUNT,
  retries: NO_RETRY_COUNT,
  bootstrapServers: 'Did you mean brokers?',
  bootstrapBrokers: 'Did you mean brokers?',
  'bootstrap.servers': 'Did you mean brokers? optionsFromProperties() reads Java and librdkafka settings.',
  createPartitioner: 'Did you mean partitioner?',
  linger: 'Did you mean lingerMs?',
  batchSize: 'Did you mean batchBytes?',
  allowAutoTopicCreation: 'Did you mean autoCreateTopics?',
  connectionTimeout: 'Did you mean connectTimeoutMs?',
  timeout: 'Did you mean deliveryTimeoutMs, or requestTimeoutMs?',
  topic: 'Each record names its topic. Options for single topics go in topics: { name: { … } }.',
}
