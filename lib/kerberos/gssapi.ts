import { createHash } from 'node:crypto'
import { accessSync, constants } from 'node:fs'
import { resolve } from 'node:path'
import { isMainThread } from 'node:worker_threads'
import { invalidConfig, messageOf, type ProducerError } from '../api/errors.ts'
import { OptionReader } from '../config/option-reader.ts'
import type { CustomSaslOptions } from '../sasl/custom.ts'
import { quote, refused, type SaslContext, unavailable } from '../sasl/mechanism.ts'
import { type GssClient, loadBinding } from './binding.ts'
import { withVariables } from './environment.ts'

/** Whom to log in as. With no `keytab`, the ticket comes from a cache that `kinit` has filled. */
export interface KerberosOptions {
  /** The first part of the brokers' principal, as in `kafka/host@REALM`. Default `'kafka'`. */
  serviceName?: string | undefined
  /** The client's principal. Default: the ticket cache's, or the keytab's first. */
  principal?: string | undefined
  /** The path of a keytab, from which tickets are fetched and renewed. They stay in memory, unless there is a `ticketCache`. */
  keytab?: string | undefined
  /** The ticket cache's path or name. Default: the system's, or `KRB5CCNAME`. */
  ticketCache?: string | undefined
}

/** The bit for "no security layer" in RFC 4752. Kafka has no other, and leaves encryption to TLS. */
const NO_LAYER = 1
const KDC_OUT_OF_REACH = /Cannot contact any KDC|Cannot resolve network address|unable to reach any KDC|No authority/i

/**
 * The `sasl` option for Kerberos (GSSAPI). It needs the `kerberos` package, and throws `INVALID_CONFIG` without it.
 *
 * ```js
 * const producer = new Producer({ brokers, sasl: kerberos({ keytab: 'app.keytab' }) })
 * ```
 */
export function kerberos(options: KerberosOptions = {}): CustomSaslOptions {
  const read = new OptionReader(options, 'kerberos', ['serviceName', 'principal', 'keytab', 'ticketCache'])
  const serviceName = read.string('serviceName', 'kafka', 1)
  const principal = read.string('principal', undefined, 1)
  const keytab = read.string('keytab', undefined, 1)
  const variables = variablesFor(principal, keytab, read.string('ticketCache', undefined, 1))
  const binding = loadBinding()
  const remedy = keytab === undefined ? 'Run kinit, or name a keytab' : 'Check the keytab and the principal'

  async function authenticate({ host, exchange }: SaslContext): Promise<void> {
    const service = `${serviceName}${process.platform === 'win32' ? '/' : '@'}${host}`
    function explain(error: unknown): never {
      throw failure(`Kerberos failed for the service ${serviceName}/${host}`, quote(messageOf(error), []), remedy)
    }
    const send = async (message: string | null): Promise<string> =>
      (await exchange(Buffer.from(message ?? '', 'base64'))).toString('base64')

    // The first step fetches the tickets, so only it needs the variables.
    const [client, ticket] = await withVariables(variables, async (): Promise<[GssClient, string | null]> => {
      const naming = { mechOID: binding.GSS_MECH_OID_KRB5, ...(principal && { principal }) }
      const started = await binding.initializeClient(service, naming).catch(explain)
      return [started, await started.step('').catch(explain)]
    })
    let reply = await send(ticket)
    // The broker proves here that it holds the service's key. A reply that proves nothing makes the step fail.
    while (!client.contextComplete) reply = await send(await client.step(reply).catch(explain))
    const offer = Buffer.from((await client.unwrap(reply).catch(explain)) ?? '', 'base64')
    if (offer.length !== 4 || (offer[0] & NO_LAYER) === 0) {
      throw refused('The broker demands a Kerberos security layer, which Kafka does not have. Use TLS for encryption.')
    }
    await send(await client.wrap(Buffer.of(NO_LAYER, 0, 0, 0).toString('base64'), {}).catch(explain))
  }
  return { mechanism: 'GSSAPI', authenticate }
}

function failure(what: string, words: string, remedy: string): ProducerError {
  const reason = words.replace(/^Unspecified GSS failure\.\s+Minor code may provide more information: /, '')
  if (KDC_OUT_OF_REACH.test(reason)) return unavailable(`${what}: ${reason}. Check the realm's KDC in krb5.conf.`)
  const isService = /^Server .*not found/.test(reason)
  return refused(`${what}: ${reason}. ${isService ? "Check the service name and the broker's host name" : remedy}.`)
}

function variablesFor(principal?: string, keytab?: string, ticketCache?: string): Record<string, string> {
  if (keytab === undefined && ticketCache === undefined) return {}
  if (process.platform === 'win32') {
    throw invalidConfig('On Windows, Kerberos logs in as the current user. Remove the keytab and the ticket cache.')
  }
  if (!isMainThread) {
    throw invalidConfig(
      'A worker thread cannot name a Kerberos keytab or ticket cache. Start the process with KRB5_CLIENT_KTNAME or KRB5CCNAME instead.',
    )
  }
  const cache = ticketCache && (/^[A-Z]+:/.test(ticketCache) ? ticketCache : `FILE:${resolve(ticketCache)}`)
  if (keytab === undefined) return { KRB5CCNAME: cache as string }
  const path = resolve(keytab.replace(/^file:/i, ''))
  try {
    accessSync(path, constants.R_OK)
  } catch (error) {
    throw invalidConfig(`The Kerberos keytab cannot be read (${messageOf(error)}).`)
  }
  // A cache of its own, or a ticket that the user holds would be taken in place of the keytab's, or overwritten.
  const id = createHash('sha256').update(`${path}\0${principal}`).digest('hex').slice(0, 16)
  return { KRB5_CLIENT_KTNAME: `FILE:${path}`, KRB5CCNAME: cache ?? `MEMORY:millrace-${id}` }
}
