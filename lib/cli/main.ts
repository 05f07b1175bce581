import { EXIT } from './exit.ts'
import { processIo } from './io.ts'
import { runCli } from './run.ts'
import { limitYoungGeneration } from './young-generation.ts'

limitYoungGeneration()
process.exitCode = await runCli(process.argv.slice(2), processIo())
// Output that its reader does not take would keep an interrupted command alive.
if (process.exitCode === EXIT.interrupted) setTimeout(() => process.exit(), 1000).unref()
