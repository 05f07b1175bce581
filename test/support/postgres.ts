// A real PostgreSQL server on a free loopback port, with its data in a scratch folder.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { chownSync } from 'node:fs'
import { dirname, join } from 'node:path'
import pg from 'pg'
import { freePort, program, scratchFolder, tether, until } from './kafka/index.ts'

/** The server refuses to run as root. */
const NOBODY = 65_534

export async function startPostgres() {
  const folder = scratchFolder()
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {}
  if (user.uid !== undefined) chownSync(folder.path, NOBODY, NOBODY)
  const options = { ...user, cwd: folder.path }
  execFileSync(program('initdb'), ['-D', 'data', '-U', 'test', '-A', 'trust', '--no-sync'], options)
  const port = await freePort()
  const flags = ['-D', 'data', '-F', '-h', '127.0.0.1', '-p', String(port), '-k', '']
  const server = tether(spawn(join(dirname(program('initdb')), 'postgres'), flags, { ...options, stdio: 'ignore' }))
  const url = `postgres://test@127.0.0.1:${port}/postgres`
  const clients: pg.Client[] = []
  async function connect(): Promise<pg.Client> {
    const client = new pg.Client(url)
    await client.connect()
    clients.push(client)
    return client
  }
  await until('PostgreSQL to start', () => connect().catch(() => undefined))
  return {
    url,
    connect,
    async stop() {
      await Promise.all(clients.map((client) => client.end()))
      server.kill('SIGQUIT')
      await once(server, 'exit')
      folder.remove()
    },
  }
}
