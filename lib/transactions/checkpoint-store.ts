// Where and how a checkpoint is kept in Kafka. This is stored data, and docs/exactly-once.md describes it.
import { AdminSession, awaitStable, ensureTopics, readOffsets } from '../admin/index.ts'
import { defineTopic } from '../api/define-topic.ts'
import { invalidConfig, ProducerError } from '../api/errors.ts'
import { kindOf } from '../config/option-reader.ts'
import type { OffsetsRequest } from '../core/engine.ts'
import type { Lifecycle } from '../producer/lifecycle.ts'

/** It tells the format, and an empty checkpoint from an offset that has no metadata. */
const PREFIX = 'millrace1:'
/** With the prefix, this is within a broker's default `offset.metadata.max.bytes`. */
const MAX_TEXT_BYTES = 4000
const MAX_NAME_BYTES = 250

export function checkName(name: unknown): string {
  return checkText("A checkpoint's name", name, 1, MAX_NAME_BYTES)
}

export function checkValue(value: unknown): string {
  return checkText('A checkpoint', value, 0, MAX_TEXT_BYTES)
}

/** UTF-8 cannot hold half of a surrogate pair, so such text would come back changed. */
function checkText(what: string, text: unknown, minBytes: number, maxBytes: number): string {
  if (typeof text !== 'string')
    throw invalidConfig(`${what} must be a string, not ${kindOf(text)}. Use String() or JSON.stringify().`)
  const bytes = Buffer.byteLength(text)
  if (/\p{Surrogate}/u.test(text))
    throw invalidConfig(`${what} must be well-formed text. This has half of a surrogate pair.`)
  if (bytes >= minBytes && bytes <= maxBytes) return text
  throw invalidConfig(`${what} must be text of ${minBytes} to ${maxBytes} bytes. This has ${bytes}.`)
}

/**
 * Each checkpoint is the metadata of an offset, in a group of its own. Kafka deletes an offset along with its topic, so
 * the offset is not in a topic of the user's records but in one that stays empty.
 */
export class CheckpointStore {
  readonly #lifecycle: Lifecycle

  constructor(lifecycle: Lifecycle) {
    this.#lifecycle = lifecycle
  }

  requestFor(name: string, value: string): OffsetsRequest {
    const { transactionalId, checkpointTopic } = this.#lifecycle.engine.settings
    return {
      groupId: `millrace-checkpoint/${transactionalId}/${encodeURIComponent(name)}`,
      topics: [{ name: checkpointTopic, partitions: [{ partition: 0, offset: 0n, metadata: PREFIX + value }] }],
    }
  }

  async read(name: string): Promise<string | null> {
    const session = this.#newSession()
    const { groupId, topics } = this.requestFor(name, '')
    // Only a partition that is named is refused for want of a right, or is waited for before its first commit.
    const [own] = await readOffsets(session, { groupId, topics: [{ name: topics[0].name, partitions: [0] }] })
    if (own?.metadata.startsWith(PREFIX)) return own.metadata.slice(PREFIX.length)
    const other = own ?? (await readOffsets(session, { groupId, topics: null }))[0]
    if (other === undefined) return null
    throw invalidConfig(
      other === own
        ? `Group ${groupId} holds an offset that is no checkpoint of this release. Upgrade Millrace, or delete the group.`
        : `Checkpoint ${name} is kept under topic ${other.topic}. Set checkpointTopic to that, or delete group ${groupId}.`,
    )
  }

  /** Resolves once no transaction holds these offsets any more. */
  awaitStable(request: OffsetsRequest): Promise<unknown> {
    return awaitStable(this.#newSession(), request)
  }

  async ensureTopic(): Promise<void> {
    const { checkpointTopic } = this.#lifecycle.engine.settings
    try {
      await ensureTopics(this.#newSession(), [defineTopic(checkpointTopic, { partitions: 1 })])
    } catch (cause) {
      if (!(cause instanceof ProducerError)) throw cause
      const remedy = cause.retriable ? '' : ' Or set checkpointTopic to a lasting topic that this principal may read.'
      const message = `Checkpoints are kept under topic ${checkpointTopic}. ${cause.message}${remedy}`
      throw new ProducerError(cause.code, message, { ...cause, cause })
    }
  }

  #newSession(): AdminSession {
    return new AdminSession(this.#lifecycle, this.#lifecycle.engine.settings.topicDefaults.deliveryTimeoutMs)
  }
}
