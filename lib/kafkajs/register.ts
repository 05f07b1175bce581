// Importing this makes `producer()` of the installed kafkajs give Millrace's producer. All else stays kafkajs's own.
import type {} from 'kafkajs'
import { type Client, joinLibrary, type Library, throughWrappers } from './library.ts'
import { loadKafkaJs } from './load-kafkajs.cjs'
import { createProducer } from './producer.ts'
import type { KafkaConfig, MillraceConfig } from './types.ts'

declare module 'kafkajs' {
  interface ProducerConfig {
    /** Options that kafkajs lacks. */
    millrace?: MillraceConfig
  }
}

const REGISTERED = Symbol.for('millrace.kafkajs.registered')
const TOO_LATE =
  "This producer is not Millrace's, because its Kafka class was imported before millrace/kafkajs/register. " +
  'Import that first, or start Node with --import millrace/kafkajs/register.'

function load(): Library {
  try {
    return loadKafkaJs() as Library
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== 'MODULE_NOT_FOUND') throw cause
    throw new Error('millrace/kafkajs/register needs kafkajs. Install it, or import millrace/kafkajs in its place.', {
      cause,
    })
  }
}

function register(library: Library): void {
  joinLibrary(library)
  // A client keeps its configuration in a closure, so it has to be seen on its way in.
  const configs = new WeakMap<object, KafkaConfig>()
  library.Kafka = new Proxy(library.Kafka, {
    construct(target, args, newTarget) {
      const client = Reflect.construct(target, args, newTarget)
      configs.set(client, { ...args[0] })
      return client
    },
  })
  const { prototype } = library.Kafka
  const earlier = prototype.producer
  prototype.producer = function producer(this: Client, config = {}) {
    const client = configs.get(this)
    if (client !== undefined)
      return throughWrappers(earlier, this, config, createProducer(client, config, this.logger()))
    this.logger().warn(TOO_LATE)
    return earlier.call(this, config)
  }
}

const library = load()
if (!(REGISTERED in library.Kafka)) {
  register(library)
  Object.defineProperty(library.Kafka, REGISTERED, { value: true })
}
