import { existsSync } from 'node:fs'
import { inRoot } from './files.mjs'

/** Each becomes dist/NAME.js and dist/NAME.cjs, and imports the others instead of holding a copy of them. */
const ALL_ENTRIES = [
  { name: 'index', source: 'lib/index.ts', kind: 'public' },
  { name: 'testing', source: 'lib/testing/index.ts', kind: 'public' },
  { name: 'spool', source: 'lib/spool/index.ts', kind: 'public' },
  { name: 'kafkajs', source: 'lib/kafkajs/index.ts', kind: 'public' },
  { name: 'otel', source: 'lib/otel/index.ts', kind: 'public' },
  // Internals that other entries bundle throw ProducerError too, and `instanceof` needs there to be one such class.
  { name: 'errors', source: 'lib/api/errors.ts', kind: 'shared' },
  { name: 'cli', source: 'lib/cli/main.ts', kind: 'executable' },
]

export const ENTRIES = ALL_ENTRIES.filter(({ source }) => existsSync(inRoot(source)))

export const FORMATS = [
  { format: 'esm', extension: '.js', typesExtension: '.d.ts' },
  { format: 'cjs', extension: '.cjs', typesExtension: '.d.cts' },
]
