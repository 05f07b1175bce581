import { aBoolean, aDelay, aFunction, aString, type Check, fields, must, oneOf, wholeNumber } from './checks.ts'
import type { SeenRequest } from './requests.ts'
import { CODE, type KafkaErrorName } from './wire/error-codes.ts'
import { API_NAMES, type ApiName } from './wire/messages.ts'

/** What goes wrong with one request. The fields combine. */
export interface FaultDetail {
  /** Answers with this error, by name or code, and does not act on the request. */
  readonly error?: KafkaErrorName | number
  /** Ends the connection, or never answers on it again, and does not act on the request. */
  readonly drop?: 'disconnect' | 'silence'
  /** Acts on the request first, despite `error` or `drop`; makes `hold` keep back only the reply. */
  readonly store?: boolean
  /** Confines `error` to this topic. */
  readonly topic?: string
  /** Confines `error` to this partition. */
  readonly partition?: number
  /** Reports this throttle time, and stops reading the connection for that long. */
  readonly throttleMs?: number
  /** Waits before acting on the request. */
  readonly delayMs?: number
  /** Waits between acting on the request and answering it. */
  readonly replyDelayMs?: number
  /** Keeps the request until `release` is called. It then takes effect even if its connection has died. */
  readonly hold?: (release: () => void) => void
  /** Changes the response before it is encoded. */
  readonly editReply?: (body: Record<string, unknown>) => void
  /** Gives the bytes to send in place of the response's frame. */
  readonly editBytes?: (frame: Buffer) => Buffer
}

const SHORTHANDS = {
  disconnect: { drop: 'disconnect' },
  'store-then-disconnect': { drop: 'disconnect', store: true },
  silence: { drop: 'silence' },
  'store-then-silence': { drop: 'silence', store: true },
} as const

/** What goes wrong with one request. */
export type Fault = keyof typeof SHORTHANDS | FaultDetail

/** Which requests a planned fault strikes. */
export interface FaultFilter {
  /** How many. Default 1; may be `Infinity`. */
  readonly times?: number
  /** Only those that this broker reads. */
  readonly broker?: number
}

/** What `onNext` takes. The two holds last until {@link PlannedFault.release}. */
export type NextFault = keyof typeof SHORTHANDS | 'hold' | 'store-then-hold' | (FaultDetail & FaultFilter)

/** A fault that waits for its request. */
export interface PlannedFault {
  /** How many requests it has struck. */
  readonly count: number
  /** Resolves with the first request that it strikes. */
  readonly struck: Promise<SeenRequest>
  /** Lets the requests that it holds go on, and holds no more. */
  release(): void
  /** Strikes no further request. */
  cancel(): void
}

/** Sees each request before the broker acts on it, and may return a fault. Any other result is ignored. */
export type RequestHook = (request: SeenRequest) => Fault | undefined | unknown

interface Plan {
  readonly api: ApiName
  readonly broker: number | undefined
  readonly detail: FaultDetail
  strike(request: SeenRequest): void
}

const DETAIL_CHECKS: Record<keyof FaultDetail, Check> = {
  error: must("one of Kafka's error names, such as 'NOT_LEADER_OR_FOLLOWER', or a 16-bit code", (value) =>
    typeof value === 'string'
      ? Object.hasOwn(CODE, value)
      : Number.isInteger(value) && Math.abs(Number(value)) < 2 ** 15,
  ),
  drop: oneOf(['disconnect', 'silence']),
  store: aBoolean,
  topic: aString,
  partition: wholeNumber(0),
  throttleMs: wholeNumber(0),
  delayMs: aDelay,
  replyDelayMs: aDelay,
  hold: aFunction,
  editReply: aFunction,
  editBytes: aFunction,
}
const FILTER_CHECKS: Record<keyof FaultFilter, Check> = {
  times: must(
    'a whole number from 1, or Infinity',
    (value) => value === Infinity || (Number.isInteger(value) && Number(value) > 0),
  ),
  broker: wholeNumber(1),
}
const checkDetail = fields(DETAIL_CHECKS)
const checkShorthand = oneOf(Object.keys(SHORTHANDS))
export const checkApiName: Check = oneOf(API_NAMES)

/** A fault that names a topic or partition waits for a request that has it. */
function concerns({ topic, partition }: FaultDetail, request: SeenRequest): boolean {
  if (request.api === 'Metadata' && topic !== undefined) {
    return request.body.topics?.some(({ name }) => name === topic) ?? true
  }
  if (request.api !== 'Produce' || (topic === undefined && partition === undefined)) return true
  return request.batches.some(
    (batch) => (topic ?? batch.topic) === batch.topic && (partition ?? batch.partition) === batch.partition,
  )
}

function detailFromHook(result: unknown): FaultDetail | undefined {
  if (typeof result === 'string') {
    checkShorthand(result, "an onRequest hook's result")
    return SHORTHANDS[result as keyof typeof SHORTHANDS]
  }
  // `(request) => seen.add(request)` returns a Set, and means nothing by it.
  if (Object.prototype.toString.call(result) !== '[object Object]') return undefined
  checkDetail(result, "an onRequest hook's fault")
  return result as FaultDetail
}

/** The planned faults and standing hooks. */
export class Faults {
  readonly #plans = new Set<Plan>()
  readonly #hooks = new Set<{ readonly hook: RequestHook }>()

  plan(api: ApiName, fault: NextFault, filter: FaultFilter): PlannedFault {
    checkApiName(api, 'the API')
    fields(FILTER_CHECKS)(filter, 'filter')
    if (typeof fault === 'object') fields({ ...DETAIL_CHECKS, ...FILTER_CHECKS })(fault, 'fault')
    else oneOf([...Object.keys(SHORTHANDS), 'hold', 'store-then-hold'])(fault, 'the fault')

    const held: (() => void)[] = []
    let isReleased = false
    const hold = (release: () => void): void => (isReleased ? release() : void held.push(release))
    const named = { ...SHORTHANDS, hold: { hold }, 'store-then-hold': { hold, store: true } }
    const detail: FaultDetail & FaultFilter = typeof fault === 'object' ? fault : named[fault]
    const { times = detail.times ?? 1, broker = detail.broker } = filter
    let announce: (request: SeenRequest) => void
    const planned = {
      count: 0,
      struck: new Promise<SeenRequest>((resolve) => {
        announce = resolve
      }),
      cancel: (): void => void this.#plans.delete(plan),
      release(): void {
        isReleased = true
        planned.cancel()
        for (const release of held.splice(0)) release()
      },
    }
    const strike = (request: SeenRequest): void => {
      if (++planned.count >= times) planned.cancel()
      announce(request)
    }
    const plan: Plan = { api, broker, detail, strike }
    this.#plans.add(plan)
    return planned
  }

  addHook(hook: RequestHook): () => void {
    aFunction(hook, 'the hook')
    const entry = { hook }
    this.#hooks.add(entry)
    return () => void this.#hooks.delete(entry)
  }

  /** Every hook sees the request. The first fault that one returns wins; failing that, the oldest plan that fits. */
  faultFor(request: SeenRequest): FaultDetail | undefined {
    let fault: FaultDetail | undefined
    for (const { hook } of this.#hooks) {
      const detail = detailFromHook(hook(request))
      fault ??= detail
    }
    if (fault) return fault
    for (const plan of this.#plans) {
      if (plan.api !== request.api || (plan.broker ?? request.broker) !== request.broker) continue
      if (!concerns(plan.detail, request)) continue
      plan.strike(request)
      return plan.detail
    }
    return undefined
  }

  clearPlans(): void {
    this.#plans.clear()
  }
}
