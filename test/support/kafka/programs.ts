import { spawnSync } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs'
import { delimiter, join } from 'node:path'
import { cached, cachePath, isCached } from './cache.ts'
import { runProgram } from './processes.ts'

interface Source {
  command: string
  conda?: string[]
  /** Package names, with spaces between them. */
  debian?: string
  /** Debian's package of a program that conda-forge lacks. It is only unpacked, as installing it would start a server. */
  unpacked?: string
  /** Where Debian puts it, if not on the PATH. */
  folders?(): string[]
  /** Whether the command of that name on the PATH will do. */
  accepts?(path: string): boolean
}

const SOURCES = {
  java: { command: 'java', conda: ['openjdk=17'], accepts: isJdk17OrLater },
  java8: { command: 'java', conda: ['openjdk=8'], accepts: (path) => javaMajor(path) === 8 },
  mvn: { command: 'mvn', conda: ['maven'], debian: 'maven' },
  openssl: { command: 'openssl', conda: ['openssl'], debian: 'openssl' },
  kcat: { command: 'kcat', conda: ['kafkacat'], debian: 'kcat' },
  promtool: { command: 'promtool', unpacked: 'prometheus' },
  initdb: { command: 'initdb', debian: 'postgresql', folders: versionsIn('/usr/lib/postgresql') },
  node24: { command: 'node', conda: ['nodejs=24'], accepts: (path) => versionText(path, '-v').startsWith('v24.') },
  bun: { command: 'bun', conda: ['bun'] },
  deno: { command: 'deno', conda: ['deno'] },
  kdc: { command: 'kadmin.local', debian: 'krb5-kdc krb5-admin-server krb5-user libkrb5-dev g++ make python3' },
} satisfies Record<string, Source>

/** A program that some tests need. `java` is a JDK, 17 or later. */
export type Program = keyof typeof SOURCES

/** Every program that the suite can use. */
export const PROGRAMS = Object.keys(SOURCES) as Program[]

const found = new Map<Program, string | undefined>()

/** The program's path, in the cache or on the PATH. Installs nothing. */
export function findProgram(name: Program): string | undefined {
  if (!found.has(name)) {
    const { command, accepts, folders }: Source = SOURCES[name]
    const path = isCached(`programs/${name}`)
      ? join(cachePath(`programs/${name}`), 'bin', command)
      : onPath(command, folders?.()).find((candidate) => accepts?.(candidate) ?? true)
    found.set(name, path)
  }
  return found.get(name)
}

/** The program's path, for a test that has declared it with `needs`. */
export function program(name: Program): string {
  const path = findProgram(name)
  if (!path)
    throw new Error(`${name} is not installed. Install it, or run: npx tsx test/support/kafka/install.ts ${name}`)
  return path
}

/** Installs the program unless it is there: from conda-forge into the cache or, without micromamba, from Debian. */
export async function installProgram(name: Program): Promise<string> {
  const { conda, debian, unpacked }: Source = SOURCES[name]
  if (findProgram(name)) return program(name)
  if (unpacked) await unpackFromDebian(name, unpacked)
  else if (conda && onPath('micromamba').length > 0) {
    await installFromConda(name, conda)
  } else if (debian && onPath('apt-get').length > 0 && process.getuid?.() === 0) {
    process.env.DEBIAN_FRONTEND = 'noninteractive'
    await runProgram('apt-get', ['update', '-q'])
    await runProgram('apt-get', ['install', '-qy', '--no-install-recommends', ...debian.split(' ')])
  } else {
    throw new Error(`Cannot install ${name}: put it ${conda ? 'or micromamba ' : `(Debian's ${debian}) `}on the PATH`)
  }
  found.delete(name)
  return program(name)
}

/** Installs conda-forge's packages into the cache unless they are there, and gives their prefix. */
export function installFromConda(name: string, packages: string[]): Promise<string> {
  return cached(`programs/${name}`, async (folder) => {
    await runProgram('micromamba', [
      'create',
      '-qy',
      '-p',
      folder,
      '--override-channels',
      '-c',
      'conda-forge',
      ...packages,
    ])
  })
}

function unpackFromDebian(name: string, debianPackage: string): Promise<string> {
  return cached(`programs/${name}`, async (cwd) => {
    mkdirSync(cwd)
    const download = () => runProgram('apt-get', ['download', '-q', debianPackage], { cwd })
    await download().catch(() => runProgram('apt-get', ['update', '-q']).then(download))
    await runProgram('dpkg-deb', ['-x', readdirSync(cwd)[0], '.'], { cwd })
    symlinkSync('usr/bin', join(cwd, 'bin'))
  })
}

function versionsIn(parent: string): () => string[] {
  return () => (existsSync(parent) ? readdirSync(parent).map((version) => join(parent, version, 'bin')) : [])
}

function onPath(command: string, folders: string[] = []): string[] {
  const candidates = [...folders, ...(process.env.PATH ?? '').split(delimiter)].map((folder) => join(folder, command))
  return candidates.filter((path) => existsSync(path))
}

function versionText(path: string, flag: string): string {
  const { stdout, stderr } = spawnSync(path, [flag], { encoding: 'utf8', timeout: 60_000 })
  return `${stdout}${stderr}`
}

function javaMajor(path: string): number {
  return Number(/version "(?:1\.)?(\d+)/.exec(versionText(path, '-version'))?.[1])
}

function isJdk17OrLater(path: string): boolean {
  return existsSync(`${path}c`) && javaMajor(path) >= 17
}
