// Bundles produce.mjs into the folder that is given. A warning fails it.
const output = { path: process.argv[2], filename: 'webpack-bundle.cjs' }

require('webpack')({ mode: 'production', target: 'node', entry: './produce.mjs', output }, (error, stats) => {
  if (error) throw error
  if (stats.hasErrors() || stats.hasWarnings()) throw new Error(stats.toString())
})
