import { type Environment, randomHex } from '../environment.ts'
import { CODE } from '../wire/error-codes.ts'
import type { RequestBody, ResponseBody } from '../wire/messages.ts'

/** Who a request says it comes from. */
export interface MemberClaim {
  readonly generationId: number
  readonly memberId: string
  readonly groupInstanceId: string | null
}

/** Where a request comes from, as DescribeGroups shows it. */
export interface Client {
  readonly clientId: string
  readonly clientHost: string
}

/** A group as DescribeGroups shows it. */
export interface GroupView {
  readonly state: string
  readonly protocolType: string
  readonly protocol: string
  readonly members: (Partial<Client> & Omit<MemberClaim, 'generationId'> & { metadata?: Buffer; assignment?: Buffer })[]
}

const STATE_NAMES = { stable: 'Stable', joining: 'PreparingRebalance', syncing: 'CompletingRebalance' } as const

interface Member {
  readonly client?: Client
  readonly memberId: string
  readonly groupInstanceId: string | null
  join: RequestBody<'JoinGroup'> | null
  assignment?: Buffer
  answerJoin?: (response: ResponseBody<'JoinGroup'>) => void
  answerSync?: (response: ResponseBody<'SyncGroup'>) => void
  cancelSession?: () => void
}

/** The classic rebalance protocol: all members join, the oldest assigns, and each collects its share. */
export class Membership {
  readonly #environment: Environment
  readonly #members = new Map<string, Member>()
  #generationId = 0
  #phase: 'stable' | 'joining' | 'syncing' = 'stable'
  #leader: Member | undefined
  /** It outlives the members. `null` until the first joins. */
  #protocolType: string | null = null
  #protocol = ''
  #cancelRebalance: (() => void) | undefined

  constructor(environment: Environment) {
    this.#environment = environment
  }

  get wasJoined(): boolean {
    return this.#protocolType !== null
  }

  /** As in Kafka, the protocol and what the members hold are shown only while the group is stable. */
  describe(): GroupView {
    const state = this.#members.size === 0 ? 'Empty' : STATE_NAMES[this.#phase]
    const isStable = state === 'Stable'
    const members = Array.from(this.#members.values(), (member) => {
      const { memberId, groupInstanceId, client, assignment } = member
      return {
        memberId,
        groupInstanceId,
        ...client,
        ...(isStable && { metadata: this.#metadataOf(member), assignment }),
      }
    })
    return { state, protocolType: this.#protocolType ?? '', protocol: isStable ? this.#protocol : '', members }
  }

  #metadataOf({ join }: Member): Buffer | undefined {
    return join?.protocols.find(({ name }) => name === this.#protocol)?.metadata
  }

  /** Stands in for consumers that a test does not run. */
  pretend({ generationId, memberId, groupInstanceId }: MemberClaim): void {
    for (const member of this.#members.values()) this.#remove(member, CODE.UNKNOWN_MEMBER_ID)
    this.#cancelRebalance?.()
    this.#members.set(memberId, { memberId, groupInstanceId, join: null })
    this.#generationId = generationId
    this.#protocolType = 'consumer'
    this.#phase = 'stable'
  }

  #holderOf(groupInstanceId: string | null): Member | undefined {
    if (groupInstanceId === null) return undefined
    return [...this.#members.values()].find((member) => member.groupInstanceId === groupInstanceId)
  }

  #judge({ generationId, memberId, groupInstanceId }: MemberClaim): number {
    const holder = this.#holderOf(groupInstanceId)
    if (holder && holder.memberId !== memberId) return CODE.FENCED_INSTANCE_ID
    if (!this.#members.has(memberId)) return CODE.UNKNOWN_MEMBER_ID
    return generationId === this.#generationId ? CODE.NONE : CODE.ILLEGAL_GENERATION
  }

  /** A commit that names no member is allowed in a transaction, or while the group is empty. */
  judgeCommit(claim: MemberClaim, isTransactional: boolean): number {
    const isAnonymous = claim.generationId < 0 && claim.memberId === '' && claim.groupInstanceId === null
    if (isAnonymous && (isTransactional || this.#members.size === 0)) return CODE.NONE
    if (this.#generationId === 0 && this.#members.size === 0 && claim.generationId >= 0) return CODE.ILLEGAL_GENERATION
    return (
      this.#judge(claim) || (!isTransactional && this.#phase === 'syncing' ? CODE.REBALANCE_IN_PROGRESS : CODE.NONE)
    )
  }

  join(request: RequestBody<'JoinGroup'>, client: Client, answer: (response: ResponseBody<'JoinGroup'>) => void): void {
    const { groupInstanceId } = request
    const errorCode = this.#judgeJoin(request)
    if (errorCode !== CODE.NONE) {
      answer({ errorCode })
      return
    }
    const predecessor = request.memberId === '' ? this.#holderOf(groupInstanceId) : undefined
    if (predecessor) this.#remove(predecessor, CODE.FENCED_INSTANCE_ID)
    const memberId =
      request.memberId || `${(groupInstanceId ?? client.clientId).slice(0, 1000)}-${randomHex(this.#environment)}`
    const member: Member = this.#members.get(memberId) ?? { memberId, groupInstanceId, client, join: null }
    this.#protocolType = request.protocolType
    this.#members.set(memberId, member)
    member.cancelSession?.()
    member.answerJoin?.({ errorCode: CODE.REBALANCE_IN_PROGRESS })
    member.join = request
    member.answerJoin = answer
    this.#rebalance()
  }

  #judgeJoin(request: RequestBody<'JoinGroup'>): number {
    if (request.sessionTimeoutMs <= 0) return CODE.INVALID_SESSION_TIMEOUT
    if (this.#sharedProtocol(request) === undefined) return CODE.INCONSISTENT_GROUP_PROTOCOL
    return request.memberId === '' ? CODE.NONE : this.#judge({ ...request, generationId: this.#generationId })
  }

  #sharedProtocol({ protocols, memberId }: RequestBody<'JoinGroup'>): string | undefined {
    const others = [...this.#members.values()].filter((member) => member.memberId !== memberId)
    const isShared = (name: string): boolean =>
      others.every(({ join }) => join === null || join.protocols.some((protocol) => protocol.name === name))
    return protocols.map(({ name }) => name).find(isShared)
  }

  #rebalance(): void {
    const members = [...this.#members.values()]
    if (this.#phase !== 'joining') {
      this.#phase = 'joining'
      // JoinGroup v0 has no rebalance timeout, and the session's stands in.
      const waitsMs = members.map(({ join }) =>
        !join ? 0 : join.rebalanceTimeoutMs > 0 ? join.rebalanceTimeoutMs : join.sessionTimeoutMs,
      )
      this.#cancelRebalance = this.#environment.startTimer(Math.max(0, ...waitsMs), () => this.#startGeneration())
      for (const member of members) this.#answerSync(member, CODE.REBALANCE_IN_PROGRESS)
    }
    if (members.every(({ answerJoin, join }) => answerJoin || !join)) this.#startGeneration()
  }

  #startGeneration(): void {
    this.#cancelRebalance?.()
    for (const member of this.#members.values()) if (!member.answerJoin) this.#remove(member, CODE.UNKNOWN_MEMBER_ID)
    const members = [...this.#members.values()]
    const generationId = ++this.#generationId
    this.#leader = members.at(0)
    this.#phase = this.#leader ? 'syncing' : 'stable'
    if (!this.#leader?.join) return
    const protocol = this.#sharedProtocol(this.#leader.join)
    this.#protocol = protocol ?? ''
    const roster = members.map((member) => {
      return { memberId: member.memberId, groupInstanceId: member.groupInstanceId, metadata: this.#metadataOf(member) }
    })
    const leaderId = this.#leader.memberId
    for (const member of members) {
      const { memberId, answerJoin } = member
      member.answerJoin = undefined
      this.#renewSession(member)
      answerJoin?.({ generationId, protocol, leaderId, memberId, members: memberId === leaderId ? roster : [] })
    }
  }

  sync(request: RequestBody<'SyncGroup'>, answer: (response: ResponseBody<'SyncGroup'>) => void): void {
    const errorCode = this.heartbeat(request)
    const member = this.#members.get(request.memberId)
    if (errorCode !== CODE.NONE || !member) {
      answer({ errorCode })
      return
    }
    this.#answerSync(member, CODE.REBALANCE_IN_PROGRESS)
    member.answerSync = answer
    if (this.#phase === 'syncing' && member === this.#leader) {
      this.#phase = 'stable'
      for (const each of this.#members.values()) {
        each.assignment = request.assignments.find(({ memberId }) => memberId === each.memberId)?.assignment
      }
    }
    if (this.#phase === 'stable') for (const each of this.#members.values()) this.#answerSync(each, CODE.NONE)
  }

  #answerSync(member: Member, errorCode: number): void {
    const answer = member.answerSync
    member.answerSync = undefined
    answer?.({ errorCode, assignment: errorCode === CODE.NONE ? member.assignment : undefined })
  }

  heartbeat(claim: MemberClaim): number {
    const errorCode = this.#judge(claim)
    const member = this.#members.get(claim.memberId)
    if (errorCode !== CODE.NONE || !member) return errorCode
    this.#renewSession(member)
    return this.#phase === 'joining' ? CODE.REBALANCE_IN_PROGRESS : CODE.NONE
  }

  #renewSession(member: Member): void {
    member.cancelSession?.()
    if (!member.join || member.answerJoin) return
    member.cancelSession = this.#environment.startTimer(member.join.sessionTimeoutMs, () => this.leave(member.memberId))
  }

  leave(memberId: string): number {
    const member = this.#members.get(memberId)
    if (!member) return CODE.UNKNOWN_MEMBER_ID
    this.#remove(member, CODE.UNKNOWN_MEMBER_ID)
    this.#rebalance()
    return CODE.NONE
  }

  #remove(member: Member, errorCode: number): void {
    this.#members.delete(member.memberId)
    member.cancelSession?.()
    member.answerJoin?.({ errorCode })
    this.#answerSync(member, errorCode)
  }
}
