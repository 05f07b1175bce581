import { ProducerError } from '../api/errors.ts'
import { nearestName } from '../config/nearest-name.ts'
import { SOFTWARE } from '../config/software.ts'
import type { Command } from './command.ts'
import { broker } from './commands/broker.ts'
import { conformance } from './commands/conformance.ts'
import { doctor } from './commands/doctor.ts'
import { perf } from './commands/perf.ts'
import { produce } from './commands/produce.ts'
import { spool } from './commands/spool.ts'
import { tail } from './commands/tail.ts'
import { topics } from './commands/topics.ts'
import { CommandError, EXIT, type ExitCode, usageError } from './exit.ts'
import { Flags } from './flags.ts'
import { commandHelp, mainHelp } from './help.ts'
import type { Io } from './io.ts'
import { answerToWord } from './other-tools.ts'
import { inOwnTerms } from './own-terms.ts'
import { Terminal } from './terminal.ts'
import { quoted } from './units.ts'

export const COMMANDS: ReadonlyMap<string, Command> = new Map(
  Object.entries({ produce, tail, topics, doctor, conformance, perf, broker, spool }),
)

const COMMON_FLAGS = {
  json: { help: 'Print the result, or the error, as one line of JSON' },
  quiet: { short: 'q', help: 'Print errors only' },
  help: { short: 'h', help: 'Print this' },
} as const

/** Runs one command line, given without the program's name. It rejects only for a bug. */
export async function runCli(args: readonly string[], io: Io): Promise<ExitCode> {
  const [name, ...rest] = args[0] === 'help' ? [...args.slice(1, 2), '--help'] : args
  const command = COMMANDS.get(name)
  // Until the flags are read, so that a script gets a mistake in them as JSON too.
  let terminal = new Terminal(io, { json: args.includes('--json') })
  try {
    if (command === undefined) return withoutCommand(name, rest, io)
    // The common flags come last in the help, and a command may describe one its own way.
    const table = { ...command.flags, ...COMMON_FLAGS, ...command.flags }
    const flags = new Flags<string>(rest, table, name)
    if (flags.has('help')) {
      io.stdout.write(commandHelp(name, command, table, io.stdout.columns))
      return EXIT.ok
    }
    // Not quoted, as it may be the second half of a secret.
    if (!command.takesOperands && flags.operands.length > 0) throw usageError(`${name} takes flags only.`)
    terminal = new Terminal(io, { json: flags.has('json'), quiet: flags.has('quiet') })
    return await command.run(flags, terminal, io)
  } catch (thrown) {
    const { exitCode, message } = toCommandError(thrown)
    const pointer = exitCode === EXIT.usage ? `\nSee: millrace ${command ? `${name} ` : ''}--help` : ''
    terminal.error(message + pointer)
    const { warnings } = terminal
    if (!command?.printsRecords)
      terminal.printJson({ error: message, exitCode, ...(warnings.length > 0 && { warnings }) })
    return exitCode
  }
}

function withoutCommand(word: string | undefined, rest: readonly string[], io: Io): ExitCode {
  if (word === undefined) {
    io.stderr.write(mainHelp(COMMANDS))
    return EXIT.usage
  }
  if (word === '--help' || word === '-h') io.stdout.write(mainHelp(COMMANDS))
  else if (word === '--version' || word === '-V') io.stdout.write(`${SOFTWARE.softwareVersion}\n`)
  else if (word.startsWith('-')) {
    const mode = [word, ...rest].find((each) => /^-[CLPQG]$/.test(each))
    const answer = mode === undefined ? ', as in: millrace produce -b HOST -t TOPIC' : `. ${answerToWord(mode)}`
    throw usageError(`The command comes first${answer}`)
  } else {
    const nearest = nearestName(word, COMMANDS.keys())
    const answer = answerToWord(word) ?? (nearest ? `Did you mean ${nearest}?` : '')
    throw usageError(`There is no command ${quoted(word)}. ${answer}`.trimEnd())
  }
  return EXIT.ok
}

function toCommandError(thrown: unknown): CommandError {
  if (thrown instanceof CommandError) return thrown
  if (!(thrown instanceof ProducerError)) throw thrown
  return new CommandError(thrown.code === 'INVALID_CONFIG' ? EXIT.usage : EXIT.failed, inOwnTerms(thrown.message))
}
