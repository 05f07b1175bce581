/** The exit codes. Scripts depend on them. */
export const EXIT = {
  ok: 0,
  /** A record was not stored, or a check failed. */
  failed: 1,
  usage: 2,
  badInput: 3,
  /** The cluster or the topic cannot be used. Nothing was sent. */
  unavailable: 4,
  interrupted: 130,
} as const

export type ExitCode = (typeof EXIT)[keyof typeof EXIT]

/** A failure that is told as its message alone, without a stack. */
export class CommandError extends Error {
  readonly exitCode: ExitCode

  constructor(exitCode: ExitCode, message: string) {
    super(message)
    this.exitCode = exitCode
  }
}

export function usageError(message: string): CommandError {
  return new CommandError(EXIT.usage, message)
}
