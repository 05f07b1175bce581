import { invalidConfig } from '../api/errors.ts'
import type { Context } from './context.ts'
import { Committer } from './forward/exact/committer.ts'
import { ExactForwarder } from './forward/exact/forwarder.ts'
import type { Forwarder, TopicParts } from './forward/forwarder.ts'
import { PlainForwarder } from './forward/plain-forwarder.ts'
import { ForwardScheduler } from './forward/scheduler.ts'
import { IntentFile } from './storage/intent.ts'

/** The transactional producers that an open spool has. */
const taken = new WeakSet<object>()

/** Chooses how one spool's topics are delivered: exactly once if its producer is transactional, and else at least once. */
export class Delivery {
  readonly scheduler = new ForwardScheduler()
  readonly #context: Context
  #committer: Committer | null = null
  #hasProducer = false

  constructor(context: Context) {
    this.#context = context
  }

  get undecided(): number {
    return this.#committer?.undecided ?? 0
  }

  /** Call it before the first `forwarderFor`. */
  async open(forwarderOf: (topic: string) => Forwarder | undefined): Promise<void> {
    const context = this.#context
    const { producer } = context.settings
    if (!producer.transactionalId) return
    if (taken.has(producer)) {
      throw invalidConfig(
        'Another spool has this transactional producer. Give each spool a producer and a transactionalId of its own.',
      )
    }
    taken.add(producer)
    this.#hasProducer = true
    const file = await IntentFile.open(context)
    this.#committer = new Committer(context, file, forwarderOf as (topic: string) => ExactForwarder | undefined)
  }

  readonly forwarderFor = (parts: TopicParts): Forwarder =>
    this.#committer === null
      ? new PlainForwarder(this.#context, this.scheduler, parts)
      : new ExactForwarder(this.#context, this.scheduler, parts, this.#committer.enqueue)

  async close(): Promise<void> {
    await this.#committer?.stop()
    if (this.#hasProducer) taken.delete(this.#context.settings.producer)
  }
}
