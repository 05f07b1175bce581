/** The Apache Kafka releases that the suite can start. The first is the default. */
export const KAFKA_VERSIONS = ['4.4.0', '3.9.1', '2.8.2', '1.0.2'] as const

/** One of `KAFKA_VERSIONS`. */
export type KafkaVersion = (typeof KAFKA_VERSIONS)[number]

/** The release that `text` names, in full or as `3.9`. */
export function parseKafkaVersion(text: string): KafkaVersion {
  const version = KAFKA_VERSIONS.find((known) => known === text || known.startsWith(`${text}.`))
  if (!version) throw new Error(`Unknown Kafka version "${text}". Choose from ${KAFKA_VERSIONS.join(', ')}`)
  return version
}

/** The release under test: `KAFKA_VERSION`, or the newest. */
export const kafkaVersion: KafkaVersion = parseKafkaVersion(process.env.KAFKA_VERSION || KAFKA_VERSIONS[0])

/** Whether the release under test (or `version`) is `minimum` or later, as in `kafkaAtLeast('2.1')`. */
export function kafkaAtLeast(minimum: string, version: KafkaVersion = kafkaVersion): boolean {
  return version.localeCompare(minimum, 'en', { numeric: true }) >= 0
}
