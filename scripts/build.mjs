// Builds dist/. With --kernels, only the generated sources, which is all that running from source needs.
import { generateSources } from './build/generated.mjs'

await generateSources()
