import { Client, type Outlet } from './client.ts'
import { pour } from './flood.ts'
import type { TopicPartition } from './make-up.ts'
import type { ScopePlan } from './plan.ts'
import type { Stage } from './stage.ts'
import type { Workload } from './workload.ts'

const MAX_PRODUCERS = 4
const RECOVERY_SCOPE: ScopePlan = { failureMode: 'report', handler: 'none', deliveryTimeoutMs: Infinity }

/** Bursts of records through the scopes of one producer or several, by every route. */
export class PlainWorkload implements Workload {
  readonly #stage: Stage
  #replacements = 0
  #hasFlooded = false

  constructor(stage: Stage) {
    this.#stage = stage
    for (let count = stage.plan.producers; count > 0; count--) this.#start()
  }

  async work(): Promise<void> {
    const { clients, plan } = this.#stage
    const flood = plan.flood && !this.#hasFlooded && pour(clients[0])
    this.#hasFlooded = true
    await Promise.all([flood, ...clients.map((client) => this.#work(client))])
  }

  async drain(): Promise<void> {
    const drain = async (client: Client): Promise<void> => {
      await client.sleep(0)
      await Promise.all(client.outlets.map((outlet) => client.flush(outlet)))
      await client.settled()
    }
    await Promise.all(this.#stage.clients.map(drain))
  }

  async recover(places: readonly TopicPartition[], untilMs: number): Promise<void> {
    const { clients, plan, world } = this.#stage
    const probe = async (client: Client, place: TopicPartition): Promise<void> => {
      const outlet = open(client, RECOVERY_SCOPE)
      const mayStop = plan.scopes[0].failureMode === 'stop'
      while (world.clock.nowMs() <= untilMs && !(mayStop && client.producer.state === 'stopped')) {
        if (await client.probe(outlet, place)) return
        await client.sleep(200)
      }
    }
    await Promise.all(clients.flatMap((client) => places.map((place) => probe(client, place))))
  }

  #start(): Client {
    const [root, ...others] = this.#stage.plan.scopes
    const client = new Client(this.#stage)
    const own = { scope: client.producer, plan: root, transaction: null, unflushed: [] }
    client.outlets = [own, ...others.map((plan) => open(client, plan))]
    return client
  }

  async #work(client: Client): Promise<void> {
    const { plan } = this.#stage
    const { dice } = client
    const newcomers: Promise<void>[] = []
    for (let bursts = dice.int(4, 24 / plan.producers); bursts > 0; bursts--) {
      // Now and then a long pause lets the pipeline warm up or a fault run its course.
      await client.sleep(dice.int(0, plan.burstGapMs * (dice.chance(0.1) ? 10 : 1)))
      if (this.#wantsNewcomer(client)) newcomers.push(this.#work(this.#start()))
      const outlet = dice.pick(client.outlets)
      const roll = dice.int(1, 20)
      if (roll === 1) client.track(client.sendAll(outlet, dice.int(1, 10)))
      else if (roll === 2) client.track(client.stream(outlet, dice.int(1, 10)))
      else for (let count = dice.scaled(1, 10); count > 0; count--) client.offer(outlet)
      if (dice.chance(0.15)) client.track(client.flush(outlet))
    }
    await Promise.all(newcomers)
  }

  /** A producer that starts on a replaced cluster is given an id that one from before may still hold. */
  #wantsNewcomer({ closedAtMs }: Client): boolean {
    const { clients, weather } = this.#stage
    const isNew = weather.formerClusters.length > this.#replacements
    this.#replacements = weather.formerClusters.length
    return isNew && clients.length < MAX_PRODUCERS && closedAtMs === Infinity
  }
}

function open(client: Client, plan: ScopePlan): Outlet {
  const { failureMode, deliveryTimeoutMs, whenRefused, abortsAfterMs } = plan
  const controller = abortsAfterMs === undefined ? undefined : new AbortController()
  if (controller) client.track(client.sleep(abortsAfterMs as number).then(() => controller.abort()))
  const signal = controller?.signal
  const options = { failureMode, deliveryTimeoutMs, whenRefused, signal, onBatches: client.handlerFor(plan) }
  return { scope: client.producer.scope(options), plan, transaction: null, signal, unflushed: [] }
}
