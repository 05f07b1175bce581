import type { ConnectionOptions } from 'node:tls'
import { invalidConfig } from '../api/errors.ts'
import type { Address } from '../host.ts'
import { createMechanism, type SaslOptions } from '../sasl/index.ts'
import { aFunction, fields, must, wholeNumber } from '../testing/checks.ts'
import type { Security } from './connection.ts'
import type { CheckResult } from './report.ts'

const DEFAULT_PORT = 9092

/** Which cluster to check, and how. */
export interface ConformanceOptions {
  /** `host:port` of one or more brokers, as a list or separated by commas. */
  brokers: string | readonly string[]
  /** `true`, Node's TLS options, or a function giving them for each new connection. */
  tls?: boolean | ConnectionOptions | (() => ConnectionOptions | PromiseLike<ConnectionOptions>)
  /** As for a `Producer`. */
  sasl?: SaslOptions
  /** Runs only these checks (`sequences.gap`) or groups (`sequences`). */
  only?: readonly string[]
  /** Called after each check. */
  onResult?: (result: CheckResult) => void
  /** The time limit of each check. Default 30,000. */
  timeoutMs?: number
  /** Ends the run after the current check, whose topics are still deleted. The report holds what ran. */
  signal?: AbortSignal
}

const isTextList = (value: unknown): boolean =>
  Array.isArray(value) && value.length > 0 && value.every((item) => typeof item === 'string')

/** Throws `INVALID_CONFIG` unless the options will do, and gives the ways to reach the cluster. */
export function readOptions(options: ConformanceOptions): Security & { seeds: Address[] } {
  const checkBrokers = must('"host:port" or a list of them', (value) => typeof value === 'string' || isTextList(value))
  fields({
    brokers: checkBrokers,
    tls: must(
      'true, an object or a function',
      (value) => value !== null && ['boolean', 'object', 'function'].includes(typeof value),
    ),
    sasl: () => {},
    only: must('a list of names of checks or groups', isTextList),
    onResult: aFunction,
    timeoutMs: wholeNumber(1),
    signal: must('an AbortSignal', (value) => value instanceof AbortSignal),
  } satisfies Record<keyof ConformanceOptions, unknown>)(options, 'options')
  checkBrokers(options.brokers, 'options.brokers')

  const mechanism = options.sasl === undefined ? null : createMechanism(options.sasl)
  const { tls = mechanism?.impliesTls } = options
  return {
    seeds: [options.brokers].flat().join().split(',').map(parseSeed),
    mechanism,
    tls: tls ? async () => (tls === true ? {} : typeof tls === 'function' ? tls() : tls) : null,
  }
}

function parseSeed(text: string): Address {
  const [, bracketed, name, port = DEFAULT_PORT] =
    /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d+))?$/i.exec(text.trim()) ?? []
  const address = { host: bracketed ?? name, port: Number(port) }
  if (address.host && address.port >= 1 && address.port <= 65535) return address
  throw invalidConfig('Each of options.brokers must be "host:port", with a port from 1 to 65535 and no scheme or user.')
}
