import { seededRandom } from '../support/virtual-clock.ts'
import { type VirtualWorld, virtualWorld } from '../support/virtual-world.ts'
import type { Client } from './client.ts'
import { Dice } from './dice.ts'
import { History } from './history.ts'
import { Ledger } from './ledger.ts'
import { Logs } from './logs.ts'
import { CONSUMED_TOPIC, drawPlan, type Plan } from './plan.ts'
import { show, type Trace } from './trace.ts'
import { Weather } from './weather.ts'

/** Left out of ApiVersions. A reply is cut at random places, so a longer one would change what every seed draws. */
const UNUSED_APIS = {
  CreatePartitions: null,
  DeleteRecords: null,
  DescribeConfigs: null,
  AlterConfigs: null,
  IncrementalAlterConfigs: null,
  ConsumerGroupHeartbeat: null,
  DescribeCluster: null,
  DescribeTopicPartitions: null,
  DescribeGroups: null,
  ListGroups: null,
  DeleteGroups: null,
  OffsetDelete: null,
}

/** What the parts of one seed's run share. */
export class Stage {
  readonly plan: Plan
  readonly world: VirtualWorld
  readonly logs: Logs
  readonly history: History
  readonly weather: Weather
  /** Every producer so far. */
  readonly clients: Client[] = []
  readonly ledger = new Ledger()
  /** The rare things that happened. */
  readonly reached = new Set<string>()
  /** `null` unless this is a replay. Tracing draws no random number, so it changes nothing. */
  readonly trace: Trace | null

  constructor(seed: number, print: Trace | null) {
    this.plan = drawPlan(new Dice(seededRandom(~seed)), seed)
    const { cluster, topics, network } = this.plan
    this.world = virtualWorld({
      ...cluster,
      versions: UNUSED_APIS,
      topics: { ...topics, [CONSUMED_TOPIC]: 1 },
      network,
      seed,
    })
    this.trace = print && ((line) => print(`${this.world.clock.nowMs().toFixed(2).padStart(10)}  ${line}`))
    this.logs = new Logs(this.world)
    this.history = new History(this.world, this.logs)
    this.weather = new Weather(this)
    for (const [name, value] of print ? Object.entries(this.plan) : []) {
      print?.(`${name}: ${show(value).replace(/\w+: undefined,? /g, '')}`)
    }
  }

  /** A stream of its own, so that one more draw in one part does not change the others. */
  newDice(): Dice {
    return new Dice(seededRandom(this.world.random() * 2 ** 32))
  }

  reach(name: string, detail?: unknown): void {
    this.reached.add(name)
    this.trace?.(`! ${name} ${detail === undefined ? '' : show(detail)}`)
  }
}
