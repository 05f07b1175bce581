import { processIo } from './io.ts'
import { runCli } from './run.ts'
import { limitYoungGeneration } from './young-generation.ts'

limitYoungGeneration()
process.exitCode = await runCli(process.argv.slice(2), processIo())
