import { closedError, ProducerError } from '../api/errors.ts'
import type { Lifecycle } from './lifecycle.ts'

/** Once the time limit has passed, handlers get this long to deal with the last reports. */
const HANDLER_GRACE_MS = 2000

/** Delivers what is pending within `timeoutMs`, fails the rest, and frees everything. */
export async function closeProducer(
  lifecycle: Lifecycle,
  timeoutMs: number,
  endTransaction: () => Promise<void> | undefined,
): Promise<void> {
  const { engine, handlers } = lifecycle
  lifecycle.beginClose()
  const inTime = await new Promise<boolean>((resolve) => {
    let transactionEnded = false
    // A handler may write more, so the end is when neither records nor handlers are left.
    const check = (): void => {
      const delivered = engine.pendingRecords === 0 || engine.crash !== null
      if (transactionEnded && handlers.busy === 0 && delivered && engine.endTelemetry()) resolve(true)
    }
    lifecycle.onPumped = check
    handlers.onIdle = check
    engine.startTimer(timeoutMs, () => resolve(false))
    Promise.resolve(endTransaction()).then(() => {
      transactionEnded = true
      check()
    })
  })

  const message = `The producer was closed, and its time limit (${timeoutMs} ms) ran out first. Give close() longer, or no limit.`
  const cause = engine.lastFault ?? undefined
  const error = inTime
    ? closedError()
    : new ProducerError('CLOSED', `${message} ${cause?.message ?? ''}`.trimEnd(), { retriable: true, cause })
  lifecycle.endClose(error)
  const handlersDone = handlers.busy === 0 || (await awaitHandlers(lifecycle))
  // Sockets let go of their buffers only in a later turn.
  await new Promise<void>((resolve) => engine.host.defer(resolve))
  for (const tell of lifecycle.onClosed) tell()
  engine.dispose()
  const unreported = lifecycle.unreported.toError()
  if (unreported !== null) throw unreported
  if (!handlersDone) {
    throw new ProducerError(
      'HANDLER_FAILED',
      `An onBatches handler was still running ${HANDLER_GRACE_MS} ms after close's time limit.`,
    )
  }
}

function awaitHandlers({ engine, handlers }: Lifecycle): Promise<boolean> {
  return new Promise((resolve) => {
    const cancel = engine.host.startTimer(HANDLER_GRACE_MS, () => resolve(false))
    handlers.onIdle = (): void => {
      cancel()
      resolve(true)
    }
  })
}
