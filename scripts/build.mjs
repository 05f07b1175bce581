// Builds dist/. With --kernels, only the generated sources, which is all that running from source needs.
// Nothing goes to standard output, which belongs to the command that the build precedes.
import { buildDist } from './build/dist.mjs'
import { generateSources } from './build/generated.mjs'

await generateSources()
if (!process.argv.includes('--kernels')) {
  for (const fault of await buildDist()) {
    console.error(`Build failed: ${fault}`)
    process.exitCode = 1
  }
}
