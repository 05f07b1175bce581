import type { Context } from './context.ts'
import { Committer } from './forward/exact/committer.ts'
import { ExactForwarder } from './forward/exact/forwarder.ts'
import type { Forwarder, TopicParts } from './forward/forwarder.ts'
import { PlainForwarder } from './forward/plain-forwarder.ts'
import { ForwardScheduler } from './forward/scheduler.ts'
import { IntentFile } from './storage/intent.ts'

/** Chooses how one spool's topics are delivered: exactly once if its producer is transactional, and else at least once. */
export class Delivery {
  readonly scheduler = new ForwardScheduler()
  readonly #context: Context
  #committer: Committer | null = null

  constructor(context: Context) {
    this.#context = context
  }

  get undecided(): number {
    return this.#committer?.undecided ?? 0
  }

  /** Call it before the first `forwarderFor`. */
  async open(forwarderOf: (topic: string) => Forwarder | undefined): Promise<void> {
    const context = this.#context
    if (!context.settings.producer.transactionalId) return
    const file = await IntentFile.open(context)
    this.#committer = new Committer(context, file, forwarderOf as (topic: string) => ExactForwarder | undefined)
  }

  readonly forwarderFor = (parts: TopicParts): Forwarder =>
    this.#committer === null
      ? new PlainForwarder(this.#context, this.scheduler, parts)
      : new ExactForwarder(this.#context, this.scheduler, parts, this.#committer.enqueue)

  async close(): Promise<void> {
    await this.#committer?.stop()
  }
}
