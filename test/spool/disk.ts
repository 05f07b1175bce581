// Stands between the spool and the file system: it makes calls fail, and knows what a power cut would leave.
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import type { FileHandle } from 'node:fs/promises'
import { join } from 'node:path'
import { type Host, NODE_HOST } from '../../lib/spool/host.ts'
import { type ClusterOptions, type Rig, withRig } from './rig.ts'

export type Call = 'open' | 'read' | 'writev' | 'datasync' | 'sync' | 'truncate' | 'rm' | 'rename'

export class Disk {
  /** Gives the code of the error that a call fails with, if it does. A write that fails has half of it written first. */
  fault: (call: Call, path: string) => string | undefined = () => undefined
  skipsSyncs = false
  readBytes = 0
  openFiles = 0
  mostOpenFiles = 0
  /** Turns on the bookkeeping for `copyAfterPowerCut`. */
  tracksSyncs = false
  /** By identity: a file's content, or a folder's names and their identities, at its last sync. */
  readonly #synced = new Map<string, Buffer | Map<string, string>>()
  readonly #paths = new Map<number, string>()

  /** Fails these calls on matching paths, until `heal`. */
  fail(calls: Call[], paths: RegExp, code: string): void {
    this.fault = (call, path) => (calls.includes(call) && paths.test(path) ? code : undefined)
  }

  heal(): void {
    this.fault = () => undefined
  }

  /** Copies a folder as it would be if everything that was not synced were lost. */
  copyAfterPowerCut(from: string, to: string): void {
    const restore = (identity: string, path: string): void => {
      const content = this.#synced.get(identity) ?? (identity.startsWith('folder') ? new Map() : Buffer.alloc(0))
      if (Buffer.isBuffer(content)) writeFileSync(path, content)
      else {
        mkdirSync(path)
        for (const [name, child] of content) restore(child, join(path, name))
      }
    }
    restore(identityOf(from) as string, to)
  }

  check(call: Call, path: string): void {
    const code = this.fault(call, path)
    if (code !== undefined) throw Object.assign(new Error(`${code}: injected fault, ${call}`), { code })
  }

  /** What the disk takes of a write. */
  admit(descriptor: number, pieces: Buffer[]): Buffer[] {
    const path = this.#paths.get(descriptor) ?? ''
    try {
      this.check('writev', path)
      return pieces
    } catch (error) {
      const all = Buffer.concat(pieces)
      if (all.length === 1 || path.endsWith('cursor')) throw error
      return [all.subarray(0, all.length >> 1)]
    }
  }

  watch(file: FileHandle, path: string): FileHandle {
    const { read, writev, truncate, close } = file
    this.#paths.set(file.fd, path)
    this.mostOpenFiles = Math.max(this.mostOpenFiles, ++this.openFiles)
    const syncBy = (call: 'sync' | 'datasync') => {
      const real = file[call].bind(file)
      return async () => {
        this.check(call, path)
        const note = this.tracksSyncs ? this.#noteOf(path) : null
        if (!this.skipsSyncs) await real()
        note?.()
      }
    }
    return Object.assign(file, {
      sync: syncBy('sync'),
      datasync: syncBy('datasync'),
      read: async (...args: unknown[]) => {
        this.check('read', path)
        const result = await Reflect.apply(read, file, args)
        this.readBytes += result.bytesRead
        return result
      },
      writev: async (pieces: Buffer[], position: number) => writev.call(file, this.admit(file.fd, pieces), position),
      truncate: async (length: number) => {
        this.check('truncate', path)
        await truncate.call(file, length)
      },
      close: () => {
        this.openFiles--
        return close.call(file)
      },
    })
  }

  /** A sync vouches only for what was there when it began. */
  #noteOf(path: string): () => void {
    const identity = identityOf(path) as string
    const children = (name: string): [string, string][] => {
      const child = name.startsWith('lock-') ? undefined : identityOf(join(path, name))
      return child === undefined ? [] : [[name, child]]
    }
    const content = identity.startsWith('folder') ? new Map(readdirSync(path).flatMap(children)) : readFileSync(path)
    return () => this.#synced.set(identity, content)
  }
}

/** Survives a rename. An inode's number alone would not do, as it is reused. */
function identityOf(path: string): string | undefined {
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false })
  const name = /\d{16}-[0-9a-f]{16}/.exec(path)?.[0] ?? ''
  return stats && `${stats.isDirectory() ? 'folder' : 'file'} ${stats.ino} ${stats.birthtimeNs} ${name}`
}

/** Runs `body` with a rig whose spools are on a `Disk`. */
export function withDisk(options: ClusterOptions, body: (rig: Rig, disk: Disk) => Promise<void>): Promise<void> {
  const disk = new Disk()
  const real = NODE_HOST.disk
  const checked =
    (call: 'open' | 'rm' | 'rename') =>
    async (path: unknown, ...rest: unknown[]) => {
      disk.check(call, String(path))
      const result = await Reflect.apply(real[call], null, [path, ...rest])
      return call === 'open' ? disk.watch(result, String(path)) : result
    }
  const faulty: Host['disk'] = {
    ...real,
    open: checked('open'),
    rm: checked('rm'),
    rename: checked('rename'),
    writevSync: (file, pieces, at) => real.writevSync(file, disk.admit(file, pieces as Buffer[]), at),
  }
  return withRig(options, (rig) => body(rig, disk), { ...NODE_HOST, disk: faulty })
}
