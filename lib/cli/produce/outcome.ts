import { EXIT, type ExitCode } from '../exit.ts'
import { inOwnTerms } from '../own-terms.ts'
import type { Terminal } from '../terminal.ts'
import { formatCount, plural } from '../units.ts'
import type { Account, Failure } from './destination.ts'
import { describePlace, type Feed, type Place, type Plan } from './feed.ts'

const LISTED_LINES = 10

/** How a run ended. It is part of the result in JSON. */
export interface Outcome {
  readonly exitCode: ExitCode
  /** What is wrong with the input at `unread`. */
  readonly error?: string
  readonly failures: readonly ToldFailure[]
  /** The bad lines that `--on-bad-line skip` passed over, and the first 100 of their places. */
  readonly skipped: { readonly count: number; readonly places: readonly Place[] }
  /** Every record before it is stored. `null` if all are. */
  readonly resume: Place | null
  /** Where reading stopped. `null` at the end of the input. */
  readonly unread: Place | null
}

interface ToldFailure {
  readonly code: string
  readonly outcome: string | undefined
  readonly message: string
  readonly count: number
  /** The first 100. */
  readonly places: readonly Place[]
}

export function toOutcome(feed: Feed, account: Account, wasInterrupted: boolean): Outcome {
  const { fault, unreadPosition } = feed
  const unread = unreadPosition === null ? null : feed.placeOf(unreadPosition)
  const tell = ({ error, count, positions }: Failure): ToldFailure => ({
    code: error.kafkaCode ?? error.code,
    outcome: error.outcome,
    message: error.code === 'CLOSED' ? 'The wait was interrupted.' : inOwnTerms(error.message),
    count,
    places: positions.map((position) => feed.placeOf(position)),
  })
  let exitCode: ExitCode = wasInterrupted && unread !== null ? EXIT.interrupted : EXIT.ok
  if (fault !== null) exitCode = EXIT.badInput
  if (account.failed > 0) exitCode = EXIT.failed
  return {
    exitCode,
    ...(fault && { error: `${describePlace(unread as Place)}: ${fault.message}` }),
    failures: Array.from(account.failures.values(), tell),
    skipped: { count: feed.skipped.count, places: feed.skipped.positions.map((position) => feed.placeOf(position)) },
    resume: account.failed > 0 ? feed.placeOf(account.firstFailedPosition) : unread,
    unread,
  }
}

/** Says what went wrong and, if records were sent, how to go on without losing one. */
export function explain(outcome: Outcome, plan: Plan, account: Account | null, terminal: Terminal): void {
  const { exitCode, error, failures, skipped, resume, unread } = outcome
  if (skipped.count > 0) terminal.error(`${plural(skipped.count, `bad ${skipped.places[0].unit ?? 'line'}`)} skipped.`)
  for (const failure of failures) terminal.error(describeFailure(failure))
  if (error !== undefined) terminal.error(error)
  if (account === null || resume === null || exitCode === EXIT.ok) return
  const how = ({ file, line }: Place): string => {
    if (plan.inputs[0].options.format === 'whole') return `the files from ${file} on`
    return `--from-line ${line}${plan.inputs.length > 1 ? `, starting with the file ${file}` : ''}`
  }
  if (exitCode === EXIT.interrupted) terminal.error(`Interrupted. To resume, run again with ${how(resume)}`)
  else if (account.stored === 0) return
  else if (account.failed === 0)
    terminal.error(`All before that ${resume.unit ?? 'line'} is stored. To resume, use ${how(resume)}`)
  else {
    const repeats = account.lastStoredPosition > account.firstFailedPosition
    const warning = repeats ? ' Some later records are stored too, and would be sent twice.' : ''
    terminal.error(`All before ${describePlace(resume)} is stored.${warning} To resume there, use ${how(resume)}`)
    if (repeats && unread !== null) terminal.error(`To go on without the failed records, use ${how(unread)}`)
  }
}

function describeFailure({ count, outcome, places, message }: ToldFailure): string {
  const listed = places.slice(0, LISTED_LINES).filter(({ file }) => file === places[0].file)
  const where = describePlace(...listed)
  const more = count > listed.length ? ` and ${formatCount(count - listed.length)} more` : ''
  const fate = outcome === 'unknown' ? 'may or may not be stored' : `${count === 1 ? 'was' : 'were'} not stored`
  return `${plural(count, 'record')} ${fate} (${where}${more}). ${message}`
}
