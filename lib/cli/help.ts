import type { Command } from './command.ts'
import type { FlagTable } from './flags.ts'
import { wrap } from './terminal.ts'

const MIN_COLUMNS = 60
const MAX_COLUMNS = 110

export function mainHelp(commands: ReadonlyMap<string, Command>): string {
  return `Send records to Apache Kafka, and find out why they do not arrive.

Usage: millrace COMMAND [FLAGS]

${Array.from(commands, ([name, { summary }]) => `  ${name.padEnd(13)}${summary}`).join('\n')}

Examples:
  echo hello | millrace produce -b localhost:9092 -t greetings
  millrace tail -b localhost:9092 -t greetings
  millrace doctor -F client.properties -t orders

Exit codes:
  0  done                             3    the input cannot be read
  1  a record or a check failed       4    no cluster or topic; nothing sent
  2  a mistake in the command line    130  interrupted

See also: millrace COMMAND --help, millrace --version
`
}

export function commandHelp(name: string, command: Command, flags: FlagTable, terminalColumns = 100): string {
  const rows = Object.entries(flags).map(([long, { short, value, help }]) => ({
    label: `  ${short ? `-${short},` : '   '} --${long}${value ? ` ${value}` : ''}`,
    help,
  }))
  const indent = Math.max(...rows.map(({ label }) => label.length)) + 2
  const width = Math.min(Math.max(terminalColumns, MIN_COLUMNS), MAX_COLUMNS) - indent - 1
  const lines = rows.map(({ label, help }) => label.padEnd(indent) + wrap(help, width).join(`\n${' '.repeat(indent)}`))
  return `${command.summary}.

Usage: millrace ${name} ${command.usage}

${lines.join('\n')}

Examples:
${command.examples.map((example) => `  ${example}`).join('\n')}
`
}
