import { invalidConfig } from '../api/errors.ts'
import type { ProducerOptions } from '../api/options.ts'
import { parseBrokers } from '../config/addresses.ts'
import type { OptionReader } from '../config/option-reader.ts'
import type { Settings } from '../config/settings.ts'
import type { Address, Host, Login } from '../host.ts'
import { createMechanism, type Mechanism } from '../sasl/index.ts'
import { type Clock, createClock } from './clock.ts'
import { createCompressionOffload } from './compression-offload.ts'
import { CoreMeter } from './core-meter.ts'
import { Dialer } from './dialer.ts'
import { warnAtExit } from './exit-warning.ts'

/** The real host. The options that can hold secrets live here and in its closures, out of reach of any inspection. */
export function createNodeHost(read: OptionReader, settings: Settings): Host {
  const brokers = read.raw('brokers') as ProducerOptions['brokers']
  const mechanism = read.raw('sasl') === undefined ? null : createMechanism(read.raw('sasl'))
  const clock = createClock()
  const dialer = new Dialer(toTls(read), read.callback('connect'), clock, settings.connectTimeoutMs)
  // Bun 1.3.11 crashes the process when any worker ends, so there LZ4 and Snappy stay on the main thread.
  const threads = process.versions.bun ? 0 : settings.compressionThreads
  const compression = createCompressionOffload(threads === 'auto' ? 1 : threads)
  let cores: CoreMeter | undefined
  if (mechanism?.impliesTls) dialer.requireTls(`sasl.mechanism ${mechanism.name}`)

  function toSeeds(list: unknown): Address[] {
    const seeds = parseBrokers(list)
    if (seeds.some(({ impliesTls }) => impliesTls)) dialer.requireTls('The scheme of a broker address')
    return seeds
  }
  const fixedSeeds = typeof brokers === 'function' ? null : toSeeds(brokers)

  return {
    ...clock,
    random: Math.random,
    idleCores() {
      cores ??= new CoreMeter(clock)
      return cores.read()
    },
    login: mechanism && toLogin(mechanism, clock),
    dial: (address, events) => dialer.dial(address, events),
    offloadCompression: (job, done) => compression.offload(job, done),
    warnAtExit: (describe) => warnAtExit(clock, describe),
    resolveSeeds(done) {
      new Promise<unknown>((resolve, reject) => {
        if (typeof brokers !== 'function') return resolve(null)
        const { connectTimeoutMs } = settings
        const cancel = clock.startTimer(connectTimeoutMs, () =>
          reject(new Error(`it gave no answer within ${connectTimeoutMs} ms`)),
        )
        return void Promise.resolve().then(brokers).then(resolve, reject).finally(cancel)
      })
        .then((list) => fixedSeeds ?? toSeeds(list))
        .then(done, (thrown) => done(toError(thrown)))
    },
    dispose() {
      clock.dispose()
      compression.dispose()
      warnAtExit(clock, null)
    },
  }
}

function toTls(read: OptionReader): ProducerOptions['tls'] {
  const tls = read.raw('tls')
  const isOptions = typeof tls === 'object' && tls !== null && !Array.isArray(tls)
  if (!isOptions && !['undefined', 'boolean', 'function'].includes(typeof tls)) {
    // Not quoted, as a string here may be a key.
    throw invalidConfig("tls must be true, false, an object of Node's TLS options, or a function that gives them.")
  }
  if (tls && read.raw('connect') !== undefined) {
    throw invalidConfig(
      'With a connect function, the tls option has no effect. Do the TLS in that function, and remove tls.',
    )
  }
  return tls as ProducerOptions['tls']
}

/** Mechanisms are promises and the engine is callbacks. Each step goes through a promise, so none calls straight back. */
function toLogin(mechanism: Mechanism, clock: Clock): Login {
  return {
    mechanism: mechanism.name,
    start({ host, port }, exchange, done) {
      const carry = (message: Uint8Array): Promise<Buffer> =>
        new Promise((resolve, reject) => {
          clock.defer(() => exchange(message, (reply) => (reply instanceof Error ? reject(reply) : resolve(reply))))
        })
      Promise.resolve()
        .then(() => mechanism.authenticate({ host, port, exchange: carry }))
        .then(
          () => done(null),
          (thrown) => done(toError(thrown)),
        )
    },
  }
}

function toError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown))
}
