import type { LookupAddress } from 'node:dns'
import dns from 'node:dns/promises'
import { once } from 'node:events'
import { connect, isIP, type LookupFunction, type Socket } from 'node:net'
import type { TLSSocket } from 'node:tls'
import { API_VERSIONS } from '../../../protocol/api/api-versions.ts'
import { INIT_PRODUCER_ID } from '../../../protocol/api/init-producer-id.ts'
import { METADATA, type MetadataResponse } from '../../../protocol/api/metadata.ts'
import { PRODUCE } from '../../../protocol/api/produce.ts'
import { SASL_HANDSHAKE } from '../../../protocol/api/sasl-handshake.ts'
import { UNSUPPORTED_SASL_MECHANISM } from '../../../protocol/error-codes.ts'
import { chooseVersion } from '../../../protocol/versions.ts'
import { Connection, type Security, SOFTWARE } from '../../conformance/connection.ts'
import type { Address } from '../../host.ts'
import { dialingWithin } from '../../node/dialer.ts'
import { connectTls } from '../../node/tls.ts'
import { explainTlsFault } from '../../node/tls-faults.ts'
import { formatBytes, formatMs, plural } from '../units.ts'
import { type Checklist, Finding } from './checklist.ts'

const ROUND_TRIPS = 5
/** Five batches of the largest size that Millrace chooses. */
const PARTITION_WINDOW_BYTES = 5_000_000
/** Below this round trip, the brokers' commit time or the link sets a partition's rate. */
const NEAR_MS = 5
const DAY_MS = 86_400_000
const EXPIRY_WARNING_DAYS = 14
const REASON = '(reason)'
const NO_TOPICS = { topics: [], allowAutoTopicCreation: false }

/** Takes one address through each step that a producer takes. Each step throws a `Finding` if it fails. */
export class AddressExam {
  readonly #address: Address
  readonly #security: Security
  readonly #list: Checklist
  readonly #sockets: Socket[] = []
  #resolved: LookupAddress[] = []

  constructor(address: Address, security: Security, list: Checklist) {
    this.#address = address
    this.#security = security
    this.#list = list
  }

  /** Gives what the broker says of its cluster, and of `topics`. */
  async run(topics: readonly string[], needsIdempotence: boolean): Promise<MetadataResponse> {
    try {
      await this.#resolve()
      const connection = new Connection(await this.#secure(await this.#connect()), this.#address)
      await this.#agreeVersions(connection, needsIdempotence)
      await this.#logIn(connection)
      await this.#timeRoundTrips(connection)
      const asked = connection.call(METADATA, { ...NO_TOPICS, topics })
      return await this.#list.attempt('cluster', asked, () => "Look in the broker's log.")
    } finally {
      for (const socket of this.#sockets) socket.destroy()
    }
  }

  async #resolve(): Promise<void> {
    const { host } = this.#address
    if (isIP(host) !== 0) return
    const advice = `Check the spelling of ${host}, and whether it is known only inside a VPN, Docker or Kubernetes.`
    this.#resolved = await this.#list.attempt('DNS', dns.lookup(host, { all: true }), () => advice)
    this.#list.add('DNS', 'ok', this.#resolved.map(({ address }) => address).join(', '))
  }

  async #connect(): Promise<Socket> {
    const startMs = performance.now()
    const socket = this.#dial()
    await this.#list.attempt('TCP', once(socket, 'connect'), (error) =>
      (error as NodeJS.ErrnoException).code === 'ECONNREFUSED'
        ? `Nothing listens on port ${this.#address.port} there. Check the port, that the broker is running, and that a container publishes it.`
        : 'A firewall or security group may be dropping the traffic, or the address may be on another network.',
    )
    this.#list.add('TCP', 'ok', `connected to ${socket.remoteAddress} in ${formatMs(performance.now() - startMs)}`)
    return socket
  }

  async #secure(plain: Socket): Promise<Socket> {
    if (this.#security.tls === null) return plain
    const socket = await this.#list.attempt('TLS', this.#startTls(plain), (error) => this.#tlsRemedy(error))
    const { subject, valid_to: validTo } = socket.getPeerCertificate()
    const daysLeft = Math.floor((Date.parse(validTo) - Date.now()) / DAY_MS)
    const certificate = `certificate ${subject?.CN ?? 'with no common name'} ends in ${plural(daysLeft, 'day')}`
    const detail = `${socket.getProtocol()}, ${socket.authorized ? certificate : 'but the certificate is not trusted'}`
    this.#list.add('TLS', socket.authorized && daysLeft >= EXPIRY_WARNING_DAYS ? 'ok' : 'warn', detail)
    return socket
  }

  async #agreeVersions(connection: Connection, needsIdempotence: boolean): Promise<void> {
    await this.#list.attempt('versions', connection.askVersions(), async () => {
      if (this.#security.tls !== null) {
        return (
          'TLS began, but Kafka did not answer. The broker may want a client certificate that it trusts, in ' +
          'ssl.certificate.location and ssl.key.location. Or this port belongs to another service.'
        )
      }
      if (await this.#speaksTls())
        return 'This port uses TLS. Set security.protocol to SSL, or to SASL_SSL with a login.'
      return 'It does not answer as Kafka does. Check the port, and that any proxy there has a broker behind it.'
    })
    const apis = [PRODUCE, METADATA, ...(needsIdempotence ? [INIT_PRODUCER_ID] : [])]
    const agreed = apis.map((api) => {
      const version = chooseVersion(api, connection.versions)
      if (version !== null) return `${api.name} v${version}`
      const remedy =
        api === INIT_PRODUCER_ID
          ? 'Set enable.idempotence=false. A retry may then store a record twice.'
          : "Use a broker's listener, not a controller's, on Kafka 1.0 or later."
      throw new Finding('versions', `it has no ${api.name} from v${api.minVersion} to v${api.maxVersion}`, remedy)
    })
    this.#list.add('versions', 'ok', agreed.join(', '))
  }

  async #logIn(connection: Connection): Promise<void> {
    const { mechanism } = this.#security
    const protocol = this.#security.tls === null ? 'PLAINTEXT' : 'SSL'
    if (mechanism === null) {
      // A listener that requires SASL hangs up on the first request after the versions, without a word.
      await this.#list.attempt('login', connection.call(METADATA, NO_TOPICS), async () => {
        const offered = (await this.#offeredMechanisms()).join(', ')
        if (offered === '') return "It asks for no login, so the reason is in the broker's log."
        return `It requires a login. Set security.protocol to SASL_${protocol}, sasl.mechanism to one of ${offered}, and the credentials.`
      })
      this.#list.add('login', 'ok', 'none needed')
      return
    }
    await this.#list.attempt('login', connection.logIn(mechanism, this.#address), async () => {
      const offered = await this.#offeredMechanisms()
      if (offered.length === 0)
        return `This listener has no SASL. Set security.protocol to ${protocol}, or use another port.`
      if (!offered.includes(mechanism.name)) return `Set sasl.mechanism to one of ${offered.join(', ')}.`
      return `Check the credentials, and that the account exists for ${mechanism.name}.`
    })
    const isExposed = protocol === 'PLAINTEXT' && !mechanism.name.startsWith('SCRAM')
    this.#list.add('login', isExposed ? 'warn' : 'ok', mechanism.name + (isExposed ? ', sent unencrypted' : ''))
  }

  async #timeRoundTrips(connection: Connection): Promise<void> {
    const timesMs: number[] = []
    while (timesMs.length < ROUND_TRIPS) {
      const startMs = performance.now()
      const asked = connection.call(API_VERSIONS, SOFTWARE, 0)
      await this.#list.attempt('round trip', asked, () => 'It answered before. Check its load, and any proxy.')
      timesMs.push(performance.now() - startMs)
    }
    const medianMs = timesMs.sort((a, b) => a - b)[ROUND_TRIPS >> 1]
    this.#list.add('round trip', 'ok', `${formatMs(medianMs)}, ${partitionCapacity(medianMs)}`)
  }

  /** Only the handshake is tried: nothing is sent to a peer that is not verified. */
  #speaksTls(): Promise<boolean> {
    const socket = this.#own(connectTls({ socket: this.#dial() }, this.#address))
    const isTlsVerdict = ({ code = '' }: NodeJS.ErrnoException): boolean => /CERT|VERIFY|ALERT/.test(code)
    return this.#list.limit(once(socket, 'secureConnect')).then(() => true, isTlsVerdict)
  }

  /** Offered a mechanism that nobody has, a listener that uses SASL lists its own. */
  #offeredMechanisms(): Promise<string[]> {
    const ask = async (): Promise<string[]> => {
      const plain = this.#dial()
      const connection = new Connection(this.#security.tls ? await this.#startTls(plain) : plain, this.#address)
      await connection.askVersions()
      const { errorCode, mechanisms } = await connection.call(SASL_HANDSHAKE, { mechanism: 'NONE' })
      return errorCode === UNSUPPORTED_SASL_MECHANISM ? mechanisms.slice(0, 20) : []
    }
    return this.#list.limit(ask()).catch(() => [])
  }

  #tlsRemedy(error: Error): string {
    // The reason is on the step's own line, so only what follows it is wanted.
    const codeOnly = Object.assign(new Error(REASON), { code: (error as NodeJS.ErrnoException).code })
    return explainTlsFault(codeOnly, this.#address, 'handshake').message.split(`${REASON}. `)[1]
  }

  #dial(): Socket {
    const lookup: LookupFunction = (_host, _options, done) => done(null, this.#resolved)
    return this.#own(connect({ ...this.#address, ...dialingWithin(Number.POSITIVE_INFINITY), lookup }))
  }

  async #startTls(plain: Socket): Promise<TLSSocket> {
    const given = (await this.#security.tls?.()) ?? {}
    const socket = this.#own(connectTls({ ...given, socket: plain }, this.#address))
    await once(socket, 'secureConnect')
    return socket
  }

  #own<Kind extends Socket>(socket: Kind): Kind {
    this.#sockets.push(socket)
    // A fault between two steps shows in the next one.
    return socket.on('error', () => {})
  }
}

function partitionCapacity(roundTripMs: number): string {
  if (roundTripMs < NEAR_MS) return 'too short to limit what one partition can carry'
  return `so one partition can carry at most ${formatBytes((PARTITION_WINDOW_BYTES * 1000) / roundTripMs)}/s`
}
