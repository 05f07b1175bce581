// A file system in memory and on virtual time, which tears writes, fails syncs, fills, and loses what was not synced.
import { basename, dirname } from 'node:path'
import type { Disk } from '../../../lib/spool/host.ts'
import type { VirtualClock } from '../../support/virtual-clock.ts'

/** A power cut keeps or loses each sector whole. */
const SECTOR_BYTES = 512

class File {
  content = Buffer.alloc(0)
  synced = Buffer.alloc(0)
  /** The sectors that the next sync writes. After a failed one Linux forgets them, and so does this. */
  readonly dirty = new Set<number>()
  changedNs = 0n
  constructor(readonly ino: bigint) {}
}

class Folder {
  names = new Map<string, File | Folder>()
  synced = new Map<string, File | Folder>()
  constructor(readonly ino: bigint) {}
}

const fault = (code: string, path: string) => Object.assign(new Error(`${code}: ${path}`), { code })

export class VirtualDisk {
  capacityBytes = Number.POSITIVE_INFINITY
  syncFailureChance = 0
  /** A disk that lies, to show that the audit can fail. */
  skipsSyncs: RegExp | null = null
  readonly met = { fullWrites: 0, failedSyncs: 0, tornFiles: 0 }
  readonly #clock: VirtualClock
  readonly #random: () => number
  readonly #root = new Folder(1n)
  #serial = 1n

  constructor(clock: VirtualClock, random: () => number) {
    this.#clock = clock
    this.#random = random
  }

  get usedBytes(): number {
    const sizeOf = (node: File | Folder): number =>
      node instanceof File ? node.content.length : [...node.names.values()].reduce((sum, each) => sum + sizeOf(each), 0)
    return sizeOf(this.#root)
  }

  /** Each change that was not synced is kept or lost by chance: a sector, a file's length, a name in a folder. */
  cutPower(folder = this.#root): void {
    for (const name of new Set([...folder.names.keys(), ...folder.synced.keys()])) {
      const node = (this.#random() < 0.5 ? folder.names : folder.synced).get(name)
      if (node === undefined || name.startsWith('lock')) folder.names.delete(name)
      else folder.names.set(name, node)
      if (node instanceof Folder) this.cutPower(node)
      else if (node !== undefined) this.#tear(node)
    }
    folder.synced = new Map(folder.names)
  }

  /** The disk as one process sees it. Once that is not alive, its calls never return. */
  mount(isAlive: () => boolean): Disk {
    const later = <Result>(work: () => Result, maxMs = 0.3): Promise<Result> =>
      new Promise((resolve, reject) =>
        this.#clock.startTimer(this.#random() * maxMs, () => {
          try {
            if (isAlive()) resolve(work())
          } catch (error) {
            reject(error)
          }
        }),
      )
    const descriptors: [File, string][] = []
    const open = (path: string, flags: string) => {
      const node = this.#open(path, flags)
      const file = node as File
      const sync = () => later(() => this.#sync(node, path), 4)
      return {
        fd: descriptors.push([file, path]) - 1,
        sync,
        datasync: sync,
        close: async () => {},
        stat: async () => ({ size: file.content.length }),
        truncate: (length: number) => later(() => this.#truncate(file, length)),
        writev: (pieces: Buffer[], at: number) => later(() => ({ bytesWritten: this.#write(file, path, pieces, at) })),
        read: (target: Buffer, offset: number, length: number, at: number) =>
          later(() => ({ bytesRead: file.content.subarray(at, at + length).copy(target, offset) })),
      }
    }
    const stat = (path: string) => {
      const node = this.#find(path)
      return {
        dev: 1n,
        ino: node.ino,
        ...(node instanceof File && { size: node.content.length, mtimeNs: node.changedNs }),
      }
    }
    const read = (path: string) => (this.#find(path) as File).content
    const writeFile = async (
      to: string | { fd: number },
      content: string | AsyncIterable<Buffer>,
      options?: { flag: string },
    ) => {
      const handle = typeof to === 'string' ? await later(() => open(to, options?.flag ?? 'w')) : to
      const [file, path] = descriptors[handle.fd]
      let at = 0
      for await (let piece of typeof content === 'string' ? [Buffer.from(content)] : content) {
        while (piece.length > 0) {
          const written = await later(() => this.#write(file, path, [piece], at))
          piece = piece.subarray(written)
          at += written
        }
      }
    }
    const disk = {
      writeFile,
      statSync: stat,
      open: (path: string, flags: string) => later(() => open(path, flags)),
      stat: (path: string) => later(() => stat(path)),
      readFile: (path: string) => later(() => read(path).toString()),
      readdir: (path: string) => later(() => [...(this.#find(path) as Folder).names.keys()]),
      mkdir: (path: string) => later(() => this.#makeFolder(path)),
      rm: (path: string) => later(() => this.#parentOf(path).names.delete(basename(path))).catch(() => {}),
      rmdir: (path: string) =>
        later(() => {
          if ((this.#find(path) as Folder).names.size > 0) throw fault('ENOTEMPTY', path)
          this.#parentOf(path).names.delete(basename(path))
        }),
      rename: (from: string, to: string) =>
        later(() => {
          this.#parentOf(to).names.set(basename(to), this.#find(from))
          this.#parentOf(from).names.delete(basename(from))
        }),
      writevSync: (fd: number, pieces: Buffer[], at: number) =>
        isAlive() ? this.#write(...descriptors[fd], pieces, at) : 0,
      async *createReadStream(path: string, { start, end }: { start: number; end: number }) {
        yield await later(() => read(path).subarray(start, end + 1))
      },
      lock: (dir: string) => later(() => open(`${dir}/lock`, 'w') && { path: `${dir}/lock`, unlock: async () => {} }),
    }
    return disk as unknown as Disk
  }

  #find(path: string): File | Folder {
    const node = path === '/' ? this.#root : this.#parentOf(path).names.get(basename(path))
    if (node === undefined) throw fault('ENOENT', path)
    return node
  }

  #parentOf(path: string): Folder {
    return this.#find(dirname(path)) as Folder
  }

  #makeFolder(path: string): string | undefined {
    const { names } = this.#parentOf(path)
    if (names.has(basename(path))) return undefined
    names.set(basename(path), new Folder(++this.#serial))
    return path
  }

  #open(path: string, flags: string): File | Folder {
    const { names } = this.#parentOf(path)
    if (flags.includes('x') && names.has(basename(path))) throw fault('EEXIST', path)
    if (!flags.startsWith('r') && !names.has(basename(path))) names.set(basename(path), new File(++this.#serial))
    const node = this.#find(path)
    if (flags.startsWith('w')) this.#truncate(node as File, 0)
    return node
  }

  #truncate(file: File, length: number): void {
    file.content = Buffer.concat([file.content], length)
  }

  /** A disk that is filling takes what fits, and refuses the next write. */
  #write(file: File, path: string, pieces: Buffer[], at: number): number {
    const freeBytes =
      this.capacityBytes === Number.POSITIVE_INFINITY ? this.capacityBytes : this.capacityBytes - this.usedBytes
    const bytes = Buffer.concat(pieces).subarray(0, Math.max(0, file.content.length + Math.max(0, freeBytes) - at))
    if (bytes.length === 0) {
      this.met.fullWrites++
      throw fault('ENOSPC', path)
    }
    if (at + bytes.length > file.content.length) this.#truncate(file, at + bytes.length)
    bytes.copy(file.content, at)
    for (let sector = Math.floor(at / SECTOR_BYTES); sector * SECTOR_BYTES < at + bytes.length; sector++)
      file.dirty.add(sector)
    file.changedNs = ++this.#serial
    return bytes.length
  }

  #sync(node: File | Folder, path: string): void {
    if (this.skipsSyncs?.test(path)) return
    if (this.#random() < this.syncFailureChance) {
      if (node instanceof File) node.dirty.clear()
      this.met.failedSyncs++
      throw fault('EIO', path)
    }
    if (node instanceof Folder) node.synced = new Map(node.names)
    else this.#writeBack(node, node.content.length, () => true)
  }

  #writeBack(file: File, length: number, isWritten: () => boolean): void {
    file.synced = Buffer.concat([file.synced], length)
    for (const sector of file.dirty) {
      const at = sector * SECTOR_BYTES
      if (at < length && isWritten()) file.content.subarray(at, at + SECTOR_BYTES).copy(file.synced, at)
    }
    file.dirty.clear()
  }

  #tear(file: File): void {
    const [one, other] = [file.synced.length, file.content.length]
    const length = other < one ? (this.#random() < 0.5 ? one : other) : one + Math.round(this.#random() * (other - one))
    this.met.tornFiles += Number(file.dirty.size > 0)
    this.#writeBack(file, length, () => this.#random() < 0.6)
    file.content = Buffer.from(file.synced)
  }
}
