// The lock is a listening socket. The kernel closes it when its process dies, so no process id or clock is trusted,
// and it works between containers that share the folder.
import { createHash, randomBytes, randomInt } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs/promises'
import { connect, createServer, type Server } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { messageOf } from '../api/errors.ts'
import { ProducerError } from '../index.ts'
import { sleep } from '../node/timers.ts'
import { codeOf } from './faults.ts'

const LOCK_NAME = /^lock-(\d+)-[0-9a-f]{8}$/
/** A socket's whole path must fit in 104 bytes. */
const MAX_SOCKET_FOLDER_BYTES = 72
/** Two processes that start together both step back, so each tries again after a random pause. */
const ATTEMPTS = 5
const MAX_PAUSE_MS = 60

export interface Lock {
  /** Another process finds the lock only while this path still leads to it. */
  readonly path: string
  unlock(): Promise<void>
}

export async function lock(dir: string): Promise<Lock> {
  if (process.platform === 'win32') return lockByPipe(dir)
  const shortcut = await shorten(dir)
  try {
    for (let attempt = 1; ; attempt++) {
      const name = `lock-${process.pid}-${randomBytes(4).toString('hex')}`
      const server = await listen(join(shortcut.path, name)).catch((cause) => {
        if (codeOf(cause) === 'EACCES' || codeOf(cause) === 'EROFS' || codeOf(cause) === 'ENOSPC') throw cause
        const message = `The spool could not make its lock in ${dir}: ${messageOf(cause)}. Use a local file system that can hold a Unix socket.`
        throw new ProducerError('SPOOL_FAILED', message, { cause })
      })
      const rival = await findRival(shortcut.path, name).catch(async (error) => {
        await stop(server)
        throw error
      })
      if (rival === null) return { path: join(dir, name), unlock: () => stop(server).finally(shortcut.remove) }
      await stop(server)
      if (attempt === ATTEMPTS) throw inUse(dir, `process ${LOCK_NAME.exec(rival)?.[1]}`)
      await sleep(randomInt(MAX_PAUSE_MS))
    }
  } catch (error) {
    await shortcut.remove()
    throw error
  }
}

/** Each contender listens before it looks, so of any two at least one sees the other. Dead locks are deleted. */
async function findRival(dir: string, own: string): Promise<string | null> {
  const names = (await fs.readdir(dir)).filter((name) => LOCK_NAME.test(name))
  // If ours is gone, a rival looked between our bind and our listen, and deleted it as dead.
  if (!names.includes(own)) return names[0] ?? own
  for (const name of names.filter((each) => each !== own)) {
    if (await isAlive(join(dir, name))) return name
    await fs.rm(join(dir, name), { force: true })
  }
  return null
}

async function isAlive(path: string): Promise<boolean> {
  const socket = connect(path)
  try {
    await once(socket, 'connect')
    return true
  } catch (error) {
    return !['ECONNREFUSED', 'ENOENT', 'ENOTSOCK'].includes(codeOf(error) ?? '')
  } finally {
    socket.destroy()
  }
}

/** Windows has no sockets in folders, and gives a pipe's name to one process at a time. */
async function lockByPipe(dir: string): Promise<Lock> {
  const digest = createHash('sha256')
    .update((await fs.realpath(dir)).toLowerCase())
    .digest('hex')
  const server = await listen(`\\\\.\\pipe\\millrace-spool-${digest}`).catch((error) => {
    throw codeOf(error) === 'EADDRINUSE' ? inUse(dir, 'a process') : error
  })
  return { path: dir, unlock: () => stop(server) }
}

async function listen(path: string): Promise<Server> {
  const server = createServer((socket) => socket.destroy()).unref()
  // Without `exclusive`, a cluster's primary would own it. Other users need to write to it to see that it is dead.
  await once(server.listen({ path, exclusive: true, writableAll: process.platform !== 'win32' }), 'listening')
  // A failure to accept, as when descriptors run out, does not end the lock and must not end the process.
  return server.on('error', () => {})
}

/** Closing also deletes the socket's file. */
function stop(server: Server): Promise<void> {
  return new Promise((resolve) => server.close(() => resolve()))
}

/** Another path to the folder, short enough for a socket. */
async function shorten(dir: string): Promise<{ path: string; remove(): Promise<void> }> {
  if (Buffer.byteLength(dir) <= MAX_SOCKET_FOLDER_BYTES) return { path: dir, remove: async () => {} }
  if (process.platform === 'linux') {
    const folder = await fs.open(dir, 'r')
    return { path: `/proc/self/fd/${folder.fd}`, remove: () => folder.close() }
  }
  const path = join(tmpdir(), `millrace-${randomBytes(4).toString('hex')}`)
  await fs.symlink(dir, path)
  return { path, remove: () => fs.rm(path, { force: true }) }
}

function inUse(dir: string, holder: string): ProducerError {
  const message = `The spool in ${dir} is already open in ${holder}. Close it there, or give each process a folder of its own.`
  return new ProducerError('SPOOL_FAILED', message, { retriable: true })
}
