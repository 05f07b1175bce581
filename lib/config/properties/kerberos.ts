import { kerberos } from '../../kerberos/gssapi.ts'
import type { SaslOptions } from '../../sasl/index.ts'
import { type JaasOptions, takeOption } from './jaas.ts'
import { type Sheet, unquoted } from './sheet.ts'

/** Options of Java's login module that make no difference to a client which never prompts. */
const WITHOUT_EFFECT = ['storeKey', 'doNotPrompt', 'refreshKrb5Config', 'useTicketCache', 'isInitiator', 'client']

export function readKerberos(sheet: Sheet, jaas: JaasOptions): SaslOptions {
  function setting(name: string): string | undefined {
    const property = sheet.take(`sasl.kerberos.${name}`)
    return property && unquoted(property)
  }
  const usesKeytab = takeOption(jaas, 'useKeyTab')?.toLowerCase() === 'true'
  const keytab = (usesKeytab ? takeOption(jaas, 'keyTab') : undefined) ?? setting('keytab')
  // librdkafka's principal is only for its kinit command, so without a keytab the cache's own is used.
  const principal = takeOption(jaas, 'principal') ?? (keytab && setting('principal'))
  const serviceName = takeOption(jaas, 'serviceName') ?? setting('service.name')
  // Java only reads that cache. With a keytab it would be written here, over the tickets of whoever owns it.
  const ticketCache = keytab === undefined ? takeOption(jaas, 'ticketCache') : undefined
  for (const name of WITHOUT_EFFECT) jaas.delete(name)
  sheet.setAsideAll(/^sasl\.kerberos\.principal$/, "Without a keytab, the ticket cache's principal logs in.")
  sheet.setAsideAll(
    /^sasl\.kerberos\.(kinit|min\.time|ticket\.renew)/,
    "No command is run: a keytab's tickets are renewed as connections need them.",
  )
  return kerberos({ serviceName, principal, keytab, ticketCache })
}
