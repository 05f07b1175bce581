import { suite, type Test } from 'uvu'
import { reportHookErrors, skip } from '../guard-state.ts'
import { canGetJars } from './jars.ts'
import { findProgram, type Program } from './programs.ts'
import { providedBrokers } from './start.ts'
import { kafkaAtLeast, kafkaVersion } from './versions.ts'

/** `kafka` is for `sharedKafka`; `java` is for `startKafka` and Java's consumer; the others are for `program`. */
export type Need = 'kafka' | Program

/** What is missing for `need`, in words, or undefined if nothing is. */
export function missing(need: Need): string | undefined {
  if (need === 'kafka') return providedBrokers() ? undefined : missing('java')
  if (need !== 'java') return findProgram(need) ? undefined : `${need} is not installed`
  if (!findProgram('java')) return 'Java (a JDK, 17 or later) is not installed'
  if (!canGetJars(kafkaVersion)) return 'Maven, which fetches Kafka, is not installed'
  return kafkaAtLeast('2.8') ? undefined : missing('java8')
}

/**
 * A uvu suite whose tests are reported as skipped, with the reason, if something is missing. With `CI=true` a skip
 * fails. Use it as `const test = needs('kafka', 'kcat')`, and end with `test.run()`.
 */
export function needs(...required: Need[]): Test {
  const reason = required.map(missing).find(Boolean)
  if (!reason) return reportHookErrors(suite())
  // A suite that is never run takes the hooks.
  const { before, after } = suite()
  const register = (name: string) => skip(name, reason)
  return Object.assign(register, { before, after, only: register, skip: register, run() {} }) as Test
}
