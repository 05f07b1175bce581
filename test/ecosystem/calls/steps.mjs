// What the programs of this folder share. Each makes one client's calls against the brokers that it is given, and prints
// what came of each call as JSON: `node kafkajs.mjs PACKAGES_FOLDER BROKERS UNIQUE_PREFIX`.
import { createRequire } from 'node:module'
import { setTimeout as sleep } from 'node:timers/promises'

const STEP_LIMIT_MS = 60_000
const [folder, addresses, prefix] = process.argv.slice(2)
const results = {}

export const load = createRequire(`${folder}/`)
export const brokers = addresses.split(',')
export const named = (name) => `${prefix}-${name}`
export const isOurs = (name) => name.startsWith(prefix)

function plain(_key, value) {
  if (typeof value === 'bigint') return String(value)
  if (value?.type === 'Buffer') return Buffer.from(value.data).toString('latin1')
  if (value instanceof Map) return Object.fromEntries(value)
  return value === undefined ? null : value
}

/** Notes what `call` gives. If it fails, so does the program. */
export async function step(name, call) {
  const timer = setTimeout(() => {
    throw new Error(`"${name}" did not finish`)
  }, STEP_LIMIT_MS)
  const result = await call().catch((cause) => Promise.reject(new Error(`"${name}" failed`, { cause })))
  clearTimeout(timer)
  results[name] = JSON.parse(JSON.stringify(result, plain).replaceAll(`${prefix}-`, ''))
}

/** Gives a `step` for calls that must fail. It notes what `describe` makes of the error. */
export function refusals(describe) {
  return (name, call) => step(name, () => call().then(() => Promise.reject(new Error('It was accepted')), describe))
}

/** Kafka's brokers learn of a change a moment after the controller has confirmed it. */
export async function eventually(call, isReady = () => true) {
  for (const endMs = Date.now() + STEP_LIMIT_MS / 2; ; await sleep(50)) {
    try {
      const result = await call()
      if (isReady(result) || Date.now() > endMs) return result
    } catch (error) {
      if (Date.now() > endMs) throw error
    }
  }
}

export const sortedBy = (field, items) => items.toSorted((a, b) => String(a[field]).localeCompare(String(b[field])))
export const without = (item, ...fields) =>
  Object.fromEntries(Object.entries(item).filter(([field]) => !fields.includes(field)))

/** The configs in which the tests' Kafka is set up unlike a new one. */
export const isComparable = (name) => name !== 'retention.ms' && name !== 'min.insync.replicas'

export function finish() {
  process.stdout.write(JSON.stringify(results), () => process.exit(0))
}
