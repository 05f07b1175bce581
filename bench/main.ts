import { compare } from './compare.ts'
import { generateInput, readInput } from './corpus.ts'
import { findNode } from './node-binary.ts'
import { HELP, parseOptions } from './options.ts'
import { runScenarios } from './scenarios/run.ts'
import { serve } from './serve.ts'

async function main(): Promise<boolean> {
  const options = parseOptions(process.argv.slice(2))
  if (options.help) {
    console.log(HELP)
    return true
  }
  const input = options.input ? readInput(options.input) : generateInput()
  const node = await findNode(options.node)
  if (options.serve) return serve(options.serve, node)
  return options.scenarios ? runScenarios(options.scenarios, options, node) : compare(options, node, input)
}

try {
  if (!(await main())) process.exitCode = 1
} catch (error) {
  console.error((error as Error).message)
  process.exitCode = 1
}
