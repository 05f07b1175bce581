// Answers for what people type out of habit from kcat, Kafka's console tools and rpk. Flags that mean the same as one
// of ours are its `aliases` instead.

type Answers = readonly (readonly [words: string, answer: string])[]

const TO_TAIL = 'To read records, use: millrace tail -b HOST -t TOPIC'
const TO_TOPICS = 'To see topics, use: millrace topics -b HOST'
const KEYS = "For a key before a tab in each line, give produce -K '\\t', or whatever divides them."
const HEADERS = 'Give headers for all records with -H NAME=VALUE, or for each with --format records.'
const CREDENTIALS =
  'Give -X security.protocol=SASL_SSL, -X sasl.mechanism and -X sasl.username, and set $MILLRACE_X_SASL_PASSWORD.'
const asProperty = (name: string): string => `Use -X ${name}=VALUE.`

const EVERYWHERE: Answers = [
  ['-C consume', TO_TAIL],
  ['-L -Q topic', TO_TOPICS],
  ['-P', 'To send records, use: millrace produce -b HOST -t TOPIC'],
  ['-G --group', 'Millrace joins no consumer group. `millrace tail` reads without one.'],
  ['-J', 'Use --json.'],
  ['-d -v --verbose', 'To see each step of connecting, use: millrace doctor -b HOST'],
  ['--user --password --sasl-mechanism', CREDENTIALS],
  ['--tls-enabled', 'Use -X security.protocol=SSL.'],
  ['--zookeeper', "Give a broker's address with -b."],
]

const BY_COMMAND: Readonly<Record<string, Answers>> = {
  produce: [
    ['-T', 'To see the input too, pipe it through tee. --print-offsets shows where each record went.'],
    ['-o --output-format', '--print-offsets shows where each record went.'],
    ['-f', `Use --format, or --follow for a growing file. ${KEYS}`],
    ['-E', 'Faults that may pass are always retried. --on-bad-line skip goes on past lines that cannot be read.'],
    ['--acks --request-required-acks', asProperty('acks')],
    ['--batch-size --max-partition-memory-bytes', asProperty('batch.size')],
    ['--timeout', asProperty('linger.ms')],
    ['--request-timeout-ms', asProperty('request.timeout.ms')],
    ['--max-memory-bytes', asProperty('buffer.memory')],
    ['--max-message-bytes', asProperty('max.request.size')],
    ['--delivery-timeout', asProperty('delivery.timeout.ms')],
    [
      '--message-send-max-retries --retry-backoff-ms --max-block-ms',
      'Leave it out: records are retried for two minutes, or for -X delivery.timeout.ms.',
    ],
    ['--allow-auto-topic-creation', asProperty('allow.auto.create.topics')],
    ['--sync', 'Leave it out: the command ends only when each record is acknowledged, and keeps their order.'],
    ['--tombstone', 'Use -Z.'],
    ['--line-reader --reader-config', `Use --format. ${KEYS}`],
  ],
  tail: [
    ['-e', 'Leave it out: tail ends at the last record unless you give -f.'],
    ['-u', 'Leave it out: records are printed as they come.'],
    [
      '-K -Z -D -s --format --formatter',
      'Keys, headers and nulls are always shown. For other forms, use --values or --json.',
    ],
    ['--num', 'Use -c N.'],
    ['--isolation-level --read-committed', 'Only committed records are shown, unless you give --uncommitted.'],
  ],
  topics: [
    ['--list', 'Leave it out.'],
    ['--describe', 'Use: millrace topics describe TOPIC'],
    ['--create', 'Use: millrace topics create TOPIC'],
    ['--if-not-exists', 'Leave it out: a topic that exists is no error.'],
    ['-c --topic-config', 'Use --set KEY=VALUE.'],
    ['--delete --alter', "Millrace changes no topic that exists. Use Kafka's own kafka-topics."],
  ],
}

const PROPERTIES: Answers = [
  ['parse.key key.separator', KEYS],
  ['parse.headers headers.delimiter headers.separator headers.key.separator', HEADERS],
  ['null.marker', '-Z sends an empty key or value as null, and --format records takes null itself.'],
  ['ignore.error', 'Use --on-bad-line skip.'],
  [
    'print.key print.value print.headers print.timestamp print.partition print.offset',
    '`millrace tail` always shows it.',
  ],
  ['isolation.level', '`millrace tail` shows only committed records, unless you give --uncommitted.'],
  [
    'cleanup.policy retention.ms retention.bytes',
    'It belongs to a topic: millrace topics create TOPIC --set KEY=VALUE',
  ],
  ['brokers', 'Use -b.'],
  ['user pass', CREDENTIALS],
  ['tls.enabled', 'Use -X security.protocol=SSL, or SASL_SSL with a login.'],
  ['tls.ca', asProperty('ssl.ca.location')],
  ['tls.cert', asProperty('ssl.certificate.location')],
  ['tls.key', asProperty('ssl.key.location')],
  ['tls.insecure_skip_verify', 'Use -X enable.ssl.certificate.verification=false.'],
]

/** What to do in place of a flag that `command` lacks, or of a command that Millrace lacks. */
export function answerToWord(word: string, command = ''): string | undefined {
  return answerIn([...(BY_COMMAND[command] ?? []), ...EVERYWHERE], word)
}

/** Likewise for a `-X` or `--property` that is no setting of a Kafka client. */
export function answerToProperty(name: string): string | undefined {
  return answerIn(PROPERTIES, name)
}

function answerIn(answers: Answers, word: string): string | undefined {
  return answers.find(([words]) => words.split(' ').includes(word))?.[1]
}
