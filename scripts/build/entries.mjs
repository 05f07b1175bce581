/**
 * Each public one becomes dist/NAME.js and dist/NAME.cjs. The command is only the first, and a hook, which exports
 * nothing, only the second. All that `index` reaches is the core.
 */
export const ENTRIES = [
  { name: 'index', source: 'lib/index.ts', kind: 'public' },
  { name: 'testing', source: 'lib/testing/index.ts', kind: 'public' },
  { name: 'spool', source: 'lib/spool/index.ts', kind: 'public' },
  { name: 'kafkajs', source: 'lib/kafkajs/index.ts', kind: 'public' },
  { name: 'kafkajs-register', source: 'lib/kafkajs/register.ts', kind: 'hook' },
  { name: 'otel', source: 'lib/otel/index.ts', kind: 'public' },
  { name: 'schema-registry', source: 'lib/schema-registry/index.ts', kind: 'public' },
  { name: 'prometheus', source: 'lib/prometheus/index.ts', kind: 'public' },
  { name: 'kerberos', source: 'lib/kerberos/index.ts', kind: 'public' },
  { name: 'cli', source: 'lib/cli/main.ts', kind: 'executable' },
]

/**
 * Each becomes dist/parts/NAME.cjs, which holds its sources and what only they import. It is loaded, with the modules of
 * Node's that it imports, when a name imported from one of these sources is first evaluated. So the core must not use
 * such a name at the top level of a module, and these modules must not count on running at import.
 */
export const PARTS = [
  { name: 'tls', sources: ['lib/node/tls.ts', 'lib/node/tls-options.ts', 'lib/config/tls-support.ts'] },
  { name: 'stores', sources: ['lib/config/stores/index.ts'] },
  {
    name: 'sasl',
    sources: ['index', 'mechanism', 'assertion', 'proxy', 'aws-credentials'].map((name) => `lib/sasl/${name}.ts`),
  },
  { name: 'peers', sources: ['lib/sasl/optional-peer.ts'] },
  { name: 'gssapi', sources: ['lib/kerberos/gssapi.ts'] },
  { name: 'properties', sources: ['lib/config/properties/index.ts', 'lib/config/properties/sources.ts'] },
  { name: 'transactions', sources: ['lib/transactions/transactions.ts', 'lib/transactions/manager/manager.ts'] },
  { name: 'zlib', sources: ['protocol/codecs/zlib.ts'] },
  { name: 'workers', sources: ['lib/node/compression-workers.ts', 'lib/node/core-meter.ts'] },
  { name: 'sources', sources: ['lib/producer/send-all.ts', 'lib/producer/record-stream.ts'] },
  { name: 'definitions', sources: ['lib/api/define-topic.ts'] },
  {
    name: 'calls',
    sources: [
      'lib/core/timed-calls.ts',
      'protocol/api/find-coordinator.ts',
      'lib/core/cluster/metadata-waiters.ts',
      'lib/core/cluster/broker-calls.ts',
    ],
  },
  { name: 'admin', sources: ['lib/admin/index.ts'] },
  { name: 'log', sources: ['lib/core/sender/log-search.ts', 'lib/core/sender/log-reader.ts'] },
  { name: 'telemetry', sources: ['lib/core/telemetry/telemetry.ts'] },
  { name: 'advice', sources: ['lib/config/nearest-name.ts', 'lib/config/foreign-options.ts'] },
  { name: 'stats', sources: ['lib/core/stats/stats.ts'] },
  { name: 'borrowing', sources: ['protocol/borrowed-value.ts'] },
  {
    name: 'fallbacks',
    sources: ['protocol/kernels/fallback.ts', 'protocol/kernels/packages.cjs', 'protocol/codecs/read-frames.ts'],
  },
]

/** Constants and tiny functions, with no state. Each file that uses them has its own copy, so they are inlined. */
export const COPIED = ['protocol/error-codes.ts', 'lib/config/pem.ts']

export const FORMATS = [
  { format: 'esm', extension: '.js', typesExtension: '.d.ts' },
  { format: 'cjs', extension: '.cjs', typesExtension: '.d.cts' },
]
