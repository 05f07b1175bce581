import { inspect, isDeepStrictEqual } from 'node:util'

const MAX_SHOWN_CHARS = 240

/** Ends a check that cannot be run, because the broker does not offer what it needs. */
export class Unsupported extends Error {
  /** What the check needs. The message says what there is instead. */
  readonly needed: string

  constructor(needed: string, actual: string) {
    super(actual)
    this.needed = needed
  }
}

/** What a check came to. */
export interface Verdict {
  /** `unsupported` means that the broker, or this runtime, does not offer what the check needs. */
  status: 'pass' | 'fail' | 'unsupported'
  /** What Apache Kafka does. In a failure, only the parts that differ. */
  expected: string
  /** What this broker did. */
  actual: string
}

/** Gathers a check's comparisons. One that fails does not stop the check, so the report shows the log as well. */
export class Findings {
  readonly #all: Verdict[] = []

  /** Notes whether `actual` is deeply equal to any of `allowed`. */
  compare(subject: string, actual: unknown, ...allowed: unknown[]): void {
    const status = allowed.some((value) => isDeepStrictEqual(value, actual)) ? 'pass' : 'fail'
    const tooLong = [actual, ...allowed].some((value) => show(value).length > MAX_SHOWN_CHARS)
    const part = status === 'fail' && allowed.length === 1 && tooLong ? firstDifference(actual, allowed[0]) : null
    if (part) {
      this.compare(subject + part.path, part.actual, part.expected)
      return
    }
    const expected = `${subject} ${allowed.map(show).join(' or ')}`
    this.#all.push({ status, expected, actual: `${subject} ${show(actual)}` })
  }

  /** Notes what cut the check short. */
  stoppedBy(error: unknown): void {
    const actual = printable(error instanceof Error ? error.message : String(error))
    if (error instanceof Unsupported) this.#all.push({ status: 'unsupported', expected: error.needed, actual })
    else this.#all.push({ status: 'fail', expected: 'the check to run to its end', actual })
  }

  verdict(): Verdict {
    const has = (status: Verdict['status']): boolean => this.#all.some((finding) => finding.status === status)
    const status = has('fail') ? 'fail' : has('unsupported') ? 'unsupported' : 'pass'
    const telling = this.#all.filter((finding) => finding.status === status)
    return {
      status,
      expected: telling.map(({ expected }) => expected).join('; '),
      actual: telling.map(({ actual }) => actual).join('; '),
    }
  }
}

/** Values too long to show whole could look alike, so they are reported by the first part that differs. */
function firstDifference(
  actual: unknown,
  expected: unknown,
): { path: string; actual: unknown; expected: unknown } | null {
  if (typeof actual === 'string' && typeof expected === 'string') {
    let at = 0
    while (actual[at] === expected[at]) at++
    return at > 0 ? { path: ` from byte ${at}`, actual: actual.slice(at), expected: expected.slice(at) } : null
  }
  if (!isContainer(actual) || !isContainer(expected)) return null
  const key = Object.keys({ ...expected, ...actual }).find((name) => !isDeepStrictEqual(actual[name], expected[name]))
  if (key === undefined) return null
  return { path: Array.isArray(expected) ? `[${key}]` : `.${key}`, actual: actual[key], expected: expected[key] }
}

function isContainer(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null
}

function show(value: unknown): string {
  const isErrorName = typeof value === 'string' && /^[A-Z_]+$/.test(value)
  return printable(
    isErrorName ? value : inspect(value, { depth: 4, breakLength: Number.POSITIVE_INFINITY, compact: true }),
  )
}

/** A broker's words reach terminals and XML, so they lose their control characters and are cut short. */
function printable(text: string): string {
  const line = text.slice(0, MAX_SHOWN_CHARS).replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, ' ')
  return text.length > MAX_SHOWN_CHARS ? `${line}…` : line
}
