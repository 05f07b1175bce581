import { execFileSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { freePort, program, until } from '../kafka/index.ts'
import { Server } from '../kafka/server.ts'

export const REALM = 'MILLRACE.TEST'

/** MIT's KDC on loopback. Each of `principals` gets a keytab in `folder`, named after its first part. */
export async function startKdc(folder: string, principals: Record<string, { life?: string }>) {
  const port = await freePort()
  const configPath = join(folder, 'krb5.conf')
  // No DNS lookup finds a KDC or a realm. Kerberos still asks the hosts file for the name of 127.0.0.1, as Java does.
  const config = `[libdefaults]
default_realm = ${REALM}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_uri_lookup = false
qualify_shortname = ""
udp_preference_limit = 1
clockskew = 1
[kdcdefaults]
kdc_listen = 127.0.0.1:${port}
kdc_tcp_listen = 127.0.0.1:${port}
[realms]
${REALM} = {
  kdc = 127.0.0.1:${port}
  database_name = ${folder}/principal
  key_stash_file = ${folder}/stash
}
[logging]
default = STDERR
`
  writeFileSync(configPath, config)
  const variables = { KRB5_CONFIG: configPath, KRB5_KDC_PROFILE: configPath, KRB5CCNAME: `FILE:${folder}/no-cache` }
  const env = { PATH: process.env.PATH, ...variables }
  const run = (command: string, ...args: string[]) => execFileSync(command, args, { cwd: folder, env, stdio: 'pipe' })
  const tool = (name: string) => join(dirname(program('kdc')), name)

  run(tool('kdb5_util'), 'create', '-s', '-P', 'made-up')
  for (const [name, { life = '1h' }] of Object.entries(principals)) {
    run(program('kdc'), 'addprinc', '-randkey', '-maxlife', life, name)
    run(program('kdc'), 'ktadd', '-k', `${name.split('/')[0]}.keytab`, name)
  }
  const settings = Object.entries(variables).map(([name, value]) => `${name}=${value}`)
  const server = new Server(['env', ...settings, tool('krb5kdc'), '-n'], join(folder, 'kdc.log'))
  async function start(): Promise<void> {
    const starts = () => server.log().split('commencing operation').length
    server.start()
    const before = started++
    await until('the KDC to start', () => starts() > before + 1)
  }
  let started = 0
  await start()
  return {
    configPath,
    /** What a client's process needs. */
    variables,
    start,
    stop: () => server.end('SIGKILL'),
    log: () => server.log(),
    /** Fills a ticket cache in `folder`, as a user would. */
    kinit: (name: string, cache: string) => void run('kinit', '-k', '-t', `${name}.keytab`, '-c', cache, name),
  }
}
