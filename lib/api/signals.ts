import { kindOf } from '../config/option-reader.ts'
import { ProducerError } from './errors.ts'

/** Measured on V8, and rounded up. */
const ABORT_TASK_BYTES = 256
const SIGNAL_BYTES = 1024

export function checkSignal(signal: AbortSignal): AbortSignal {
  if (typeof signal?.addEventListener === 'function') return signal
  throw new ProducerError('INVALID_CONFIG', `signal must be an AbortSignal, not ${kindOf(signal)}.`)
}

export function abortedError(
  signal: AbortSignal,
  consequence: string,
  details: Partial<ProducerError> = {},
): ProducerError {
  return new ProducerError('ABORTED', `The call was aborted by its signal. ${consequence}`, {
    ...details,
    retriable: true,
    cause: signal.reason,
  })
}

/** One listener serves all the calls that share a signal: Node warns past ten, and removes each in linear time. */
const abortTasks = new WeakMap<AbortSignal, { tasks: Set<() => void>; listener: () => void }>()

/** What `onAbort` would keep alive: its own note, and for the first task the signal too. */
export function listeningBytes(signal: AbortSignal): number {
  return ABORT_TASK_BYTES + (abortTasks.get(signal)?.tasks.size ? 0 : SIGNAL_BYTES)
}

/** Returns the remover. */
export function onAbort(signal: AbortSignal, task: () => void): () => void {
  let entry = abortTasks.get(signal)
  if (entry === undefined) {
    const tasks = new Set<() => void>()
    const listener = (): void => {
      for (const each of tasks) each()
    }
    entry = { tasks, listener }
    abortTasks.set(signal, entry)
  }
  const { tasks, listener } = entry
  if (tasks.size === 0) signal.addEventListener('abort', listener)
  tasks.add(task)
  return () => {
    if (tasks.delete(task) && tasks.size === 0) signal.removeEventListener('abort', listener)
  }
}
