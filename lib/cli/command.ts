import type { ExitCode } from './exit.ts'
import type { Flags, FlagTable } from './flags.ts'
import type { Io } from './io.ts'
import type { Terminal } from './terminal.ts'

/** One of the words that may follow `millrace`. */
export interface Command<Name extends string = string> {
  readonly summary: string
  /** What follows the command's name. */
  readonly usage: string
  readonly takesOperands?: boolean
  /** Its output is records, among which an error in JSON could be taken for one. */
  readonly printsRecords?: boolean
  readonly flags: FlagTable<Name>
  readonly examples: readonly string[]
  run(flags: Flags<Name>, terminal: Terminal, io: Io): Promise<ExitCode>
}

/** Ties the names that `run` may ask for to those in `flags`. */
export function defineCommand<Name extends string>(command: Command<Name>): Command {
  return command
}
