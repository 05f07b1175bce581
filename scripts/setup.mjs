// Makes a fresh clone ready: installs the development tools if they are missing, then builds.
import { spawnSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { inRoot, ROOT } from './build/files.mjs'

// npm writes this file last, so an install that was cut short is done again.
if (!existsSync(inRoot('node_modules/.package-lock.json'))) {
  const install = 'npm ci --include=dev --ignore-scripts --no-audit --no-fund'
  console.error(`Installing the development tools: ${install}`)
  // Through a shell, because npm is a batch file on Windows.
  const { status } = spawnSync(install, { cwd: ROOT, shell: true, stdio: ['ignore', process.stderr, process.stderr] })
  if (status !== 0) process.exit(status ?? 1)
}
await import('./build.mjs')
