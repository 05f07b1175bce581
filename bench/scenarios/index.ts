/** To add a scenario, write NAME.ts beside this file as a program that calls `scenario()`, and add its line here. */
export const SCENARIOS: Record<string, string> = {
  scopes: '1,000 scopes against one',
  scaling: 'CPU time for ten times the work, for each operation, healthy and in an outage',
  memory: 'Real memory over maxBufferBytes, by each route, in an outage',
  relay: "A relay's peak RSS: large records, a distant broker, a slow handler",
  partitions: 'Memory held by 10,000 partitions, and the cost of a send beside idle ones',
  priority: 'Urgent records beside a saturating topic, with and without priority',
  soak: '100 million records, with topics coming and going',
  threads: 'Main-thread CPU with and without a compression thread',
  'event-loop': "The event loop's delay during sendAll, for each codec",
  import: 'Import time against kafkajs',
  'start-up': 'What a program that only sends loads, and the time it adds to Node, against the first release',
  'produce-command': 'millrace produce against kcat -P, and its memory for 10 GB against 10 MB',
  'spool-append': "The spool's appends against the disk's own rate",
  'spool-history': 'The last of ten million spooled records against the first',
  'spool-open': "The spool's time to open, and memory, with 10 GB waiting against 10 MB",
  'cluster-start': "The embedded cluster's start time",
}
