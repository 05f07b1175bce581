// A record is delivered long after its append, beside other callers' records. So what a tracer knows of the caller is
// stored with the record, and delivery runs in no caller's asynchronous context.
import { AsyncResource } from 'node:async_hooks'
import { channel } from 'node:diagnostics_channel'
import type { Fields } from './storage/entry.ts'

/** `millrace/otel` listens here. A channel reaches it whichever build it comes from, and is free with no listener. */
const appending = channel('millrace:spool:append')

let background: AsyncResource | undefined
let requestBackground: () => void
// The first `open` may come from inside a caller's context, and importing must start nothing. A promise's callback runs
// in the context in which it was attached, so this one makes the resource late, yet in the context of the import.
const backgroundMade = new Promise<void>((resolve) => {
  requestBackground = resolve
}).then(() => {
  background = new AsyncResource('MillraceSpool')
})

/** Must have resolved before `inBackground` is called. */
export function prepareBackground(): Promise<void> {
  requestBackground()
  return backgroundMade
}

/** Adds the headers that carry the caller's context, in place of any with the same name. */
export function addCallerContext(producer: unknown, topic: string, fields: Fields): void {
  if (!appending.hasSubscribers) return
  const added: Record<string, string> = {}
  appending.publish({ producer, topic, headers: fields.headers, added })
  const pairs = Object.entries(added).filter(([, value]) => typeof value === 'string')
  if (pairs.length > 0) fields.headers = [...fields.headers.filter(([name]) => !Object.hasOwn(added, name)), ...pairs]
}

/** Runs a task, and all that it awaits, in the context in which this module was loaded. */
export function inBackground<Result>(task: () => Result): Result {
  return (background as AsyncResource).runInAsyncScope(task)
}
