import { Client, type Outlet } from './client.ts'
import { showClaim } from './ledger.ts'
import { isLostTrack, type ScopePlan } from './plan.ts'
import type { Stage } from './stage.ts'
import type { Workload } from './workload.ts'

const MAX_OFFLINE_SECONDS = 15
const RECOVERY_SCOPE: ScopePlan = { failureMode: 'report', handler: 'none', deliveryTimeoutMs: 20_000 }

/** Bursts of records through a producer's scopes, by every route. */
export class PlainWorkload implements Workload {
  readonly clients: readonly Client[]
  readonly #stage: Stage
  readonly #client: Client
  readonly #outlets: Outlet[]

  constructor(stage: Stage) {
    const [root, ...others] = stage.plan.scopes
    this.#stage = stage
    this.#client = new Client(stage, 0)
    this.clients = [this.#client]
    stage.weather.host = this.#client.host
    const own = { scope: this.#client.producer, plan: root, transaction: null, unflushed: [] }
    this.#outlets = [own, ...others.map((plan) => this.#open(plan))]
  }

  async work(): Promise<void> {
    const client = this.#client
    const { dice } = client
    for (let bursts = dice.int(4, 24); bursts > 0; bursts--) {
      // Now and then a long pause lets the pipeline warm up or a fault run its course.
      await client.sleep(dice.int(0, this.#stage.plan.burstGapMs * (dice.chance(0.1) ? 10 : 1)))
      const outlet = dice.pick(this.#outlets)
      if (dice.chance(0.05)) client.track(client.sendAll(outlet, dice.int(1, 10)))
      else for (let count = dice.scaled(1, 10); count > 0; count--) client.offer(outlet)
      if (dice.chance(0.15)) client.track(client.flush(outlet))
    }
  }

  async drain(): Promise<void> {
    await Promise.all(this.#outlets.map((outlet) => this.#client.flush(outlet)))
    await this.#client.settled()
  }

  async recover(places: readonly [string, number][]): Promise<void> {
    const client = this.#client
    const { ledger, plan } = this.#stage
    if (client.producer.state === 'stopped' && plan.scopes[0].failureMode === 'stop') return
    // An idle producer probes one address a second, and some of them may be stale.
    for (let waits = 0; waits < MAX_OFFLINE_SECONDS && plan.options.whenOffline === 'fail'; waits++) {
      if (client.producer.state === 'offline') await client.sleep(1000)
    }
    const outlet = this.#open(RECOVERY_SCOPE)
    const probe = async (place: [string, number], mayRepeat: boolean): Promise<void> => {
      const entry = client.makeUp(outlet, place)
      await client.send(outlet, entry)
      const [claim] = entry.claims
      if (claim.error && mayRepeat && isLostTrack(plan, claim.error)) return probe(place, false)
      ledger.require(!claim.error, () => `#${entry.id} failed after the faults had stopped: ${showClaim(claim)}`)
    }
    await Promise.all(places.map((place) => probe(place, true)))
  }

  #open(plan: ScopePlan): Outlet {
    const client = this.#client
    const { failureMode, deliveryTimeoutMs, whenRefused, abortsAfterMs } = plan
    const controller = abortsAfterMs === undefined ? undefined : new AbortController()
    if (controller) client.track(client.sleep(abortsAfterMs as number).then(() => controller.abort()))
    const options = { failureMode, deliveryTimeoutMs, whenRefused, signal: controller?.signal }
    const scope = client.producer.scope({ ...options, onBatches: client.handlerFor(plan) })
    return { scope, plan, transaction: null, unflushed: [] }
  }
}
