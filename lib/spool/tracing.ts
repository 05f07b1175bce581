// A record is delivered long after its append, beside other callers' records. So what a tracer knows of the caller is
// stored with the record, and delivery runs in no caller's asynchronous context.
import { AsyncResource } from 'node:async_hooks'
import { channel } from 'node:diagnostics_channel'
import type { Fields } from './storage/entry.ts'

/** `millrace/otel` listens here. A channel reaches it whichever build it comes from, and is free with no listener. */
const appending = channel('millrace:spool:append')
const background = new AsyncResource('MillraceSpool')

/** Adds the headers that carry the caller's context, in place of any with the same name. */
export function addCallerContext(producer: unknown, fields: Fields): void {
  if (!appending.hasSubscribers) return
  const added: Record<string, string> = {}
  appending.publish({ producer, headers: fields.headers, added })
  const pairs = Object.entries(added).filter(([, value]) => typeof value === 'string')
  if (pairs.length > 0) fields.headers = [...fields.headers.filter(([name]) => !Object.hasOwn(added, name)), ...pairs]
}

/** Runs a task, and all that it awaits, in the context in which this module was loaded. */
export function inBackground<Result>(task: () => Result): Result {
  return background.runInAsyncScope(task)
}
