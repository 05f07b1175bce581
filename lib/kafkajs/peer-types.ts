// kafkajs's own types. Without kafkajs they are unchecked, and a program that uses none of them still compiles.
// biome-ignore-all lint/suspicious/noTsIgnore: Whether there is an error depends on the user's packages.

/** kafkajs's own.
 * @ts-ignore */
export type Admin = import('kafkajs').Admin

/** kafkajs's own.
 * @ts-ignore */
export type AdminConfig = import('kafkajs').AdminConfig

/** kafkajs's own.
 * @ts-ignore */
export type Consumer = import('kafkajs').Consumer

/** kafkajs's own.
 * @ts-ignore */
export type ConsumerConfig = import('kafkajs').ConsumerConfig

/** kafkajs's own.
 * @ts-ignore */
export type ConsumerRunConfig = import('kafkajs').ConsumerRunConfig

/** kafkajs's own.
 * @ts-ignore */
export type ConsumerSubscribeTopics = import('kafkajs').ConsumerSubscribeTopics

/** kafkajs's own.
 * @ts-ignore */
export type EachBatchPayload = import('kafkajs').EachBatchPayload

/** kafkajs's own.
 * @ts-ignore */
export type EachMessagePayload = import('kafkajs').EachMessagePayload

/** kafkajs's own.
 * @ts-ignore */
export type ITopicConfig = import('kafkajs').ITopicConfig

/** kafkajs's own.
 * @ts-ignore */
export type KafkaMessage = import('kafkajs').KafkaMessage
