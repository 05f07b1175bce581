import { isPromise } from 'node:util/types'
import { messageOf, type ProducerError } from '../api/errors.ts'
import type { Delivery, Headers, ProducerRecord } from '../api/records.ts'
import { headerEntries, invalidRecord } from '../config/record-checks.ts'

/** Hears one record's result: an error, or `null` and where it was stored. */
export type OnSettled = (error: ProducerError | null, delivery: Delivery | undefined) => void

/** What an interceptor may add to a record. */
export interface Interception {
  /** Added to the record's own headers, in place of any with the same name. The record itself is not changed. */
  headers?: Headers | undefined
  /** Called once, when the record is stored, fails or is refused. */
  onSettled?: OnSettled | undefined
}

/** Sees each record before it is serialized and encoded. If it throws or returns a promise, the record is refused. */
// biome-ignore lint/suspicious/noConfusingVoidType: a function that returns nothing must fit
export type Interceptor = (record: Readonly<ProducerRecord<unknown, unknown>>) => Interception | undefined | void

/** Runs the interceptors, adds their hooks to `hooks`, and returns the headers to send. */
export function intercept(
  interceptors: readonly Interceptor[],
  record: ProducerRecord<unknown, unknown>,
  hooks: OnSettled[],
): unknown {
  let headers: unknown = record.headers
  for (const interceptor of interceptors) {
    let interception: ReturnType<Interceptor>
    try {
      interception = interceptor(record)
    } catch (cause) {
      throw invalidRecord(`An interceptor threw: ${messageOf(cause)}`, cause)
    }
    if (!interception) continue
    if (isPromise(interception)) {
      // The refusal is the news. The promise's own rejection must not also end the process.
      interception.catch(() => {})
      throw invalidRecord('An interceptor returned a promise. Interceptors are synchronous: do not make it async.')
    }
    if (typeof interception.onSettled === 'function') hooks.push(interception.onSettled)
    if (!interception.headers) continue
    const added = [...headerEntries(interception.headers)].filter(([, value]) => value !== undefined)
    const own = [...headerEntries(headers ?? [])].filter(([name]) => !added.some(([addedName]) => addedName === name))
    headers = [...own, ...added]
  }
  return headers
}
