import { copyFileSync, existsSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { compileJava } from '../test/support/kafka/java.ts'
import { scratchFolder } from '../test/support/kafka/processes.ts'
import { program } from '../test/support/kafka/programs.ts'
import { BENCH_DIR, bundle, PROJECT_DIR } from './bundle.ts'
import { installed, npmInstall, run } from './install.ts'
import { type NodeBinary, runsEveryClient } from './node-binary.ts'
import { buildConfluent, buildLibrdkafka, CONFLUENT_VERSION, LIBRDKAFKA_VERSION } from './peers/librdkafka.ts'
import { buildRelease, DEFAULT_RELEASE } from './peers/release.ts'
import type { Settings } from './settings.ts'

/** A producer that is ready to be measured. */
export interface Client {
  name: string
  version: string
  /** Starts its driver. */
  command: string[]
  warmUpMs: number
  settings?: Settings
}

interface Recipe {
  version: string
  warmUpMs?: number
  /** Installs and builds what is not there yet, and gives the command. */
  prepare(node: NodeBinary): Promise<string[]>
}

const MILLRACE_VERSION: string = JSON.parse(readFileSync(join(PROJECT_DIR, 'package.json'), 'utf8')).version
const JAVA_VERSION = '4.4.0'
const FRANZ_VERSION = '1.22.4'
const PLATFORMATIC_VERSION = '2.15.0'
const KAFKAJS_VERSION = '2.2.4'

function millrace(driver: string, builtFile: string): Recipe {
  return {
    version: MILLRACE_VERSION,
    async prepare(node) {
      if (!existsSync(join(PROJECT_DIR, builtFile))) throw new Error(`${builtFile} is not built: run npm run build`)
      return [node.path, await bundle(driver)]
    },
  }
}

async function fromNpm(node: NodeBinary, name: string, packages: string[]): Promise<string[]> {
  const dir = await installed(name, packages, (dir) => npmInstall(dir, packages))
  return [node.path, await bundle(`peers/js/${name}.js`, dir)]
}

async function buildGoDriver(): Promise<string[]> {
  const source = join(BENCH_DIR, 'peers/go/driver.go')
  const dir = await installed('franz-go', [FRANZ_VERSION, readFileSync(source, 'utf8')], async (cwd) => {
    copyFileSync(source, join(cwd, 'driver.go'))
    await run(['go', 'mod', 'init', 'driver'], { cwd })
    await run(['go', 'get', `github.com/twmb/franz-go/pkg/kgo@v${FRANZ_VERSION}`], { cwd })
    await run(['go', 'build', '-o', 'driver'], { cwd })
  })
  return [join(dir, 'driver')]
}

async function buildCDriver(): Promise<string[]> {
  const source = join(BENCH_DIR, 'peers/c/driver.c')
  const prefix = await buildLibrdkafka()
  const link = [`-L${prefix}/lib`, `-Wl,-rpath,${prefix}/lib`, '-lrdkafka']
  const dir = await installed('librdkafka-driver', [prefix, readFileSync(source, 'utf8')], (cwd) =>
    run(['cc', '-O2', `-I${prefix}/include`, source, ...link, '-o', 'driver'], { cwd }),
  )
  return [join(dir, 'driver')]
}

const RECIPES: Record<string, Recipe> = {
  millrace: millrace('drivers/millrace.ts', 'dist/index.js'),
  'millrace-kafkajs': millrace('drivers/millrace-kafkajs.ts', 'dist/kafkajs.js'),
  java: {
    version: JAVA_VERSION,
    warmUpMs: 4000,
    async prepare() {
      const classPath = await compileJava(join(BENCH_DIR, 'peers/java/Driver.java'), JAVA_VERSION)
      // lz4 unpacks a native library into the temporary folder, and a killed JVM leaves it there.
      const flags = [`-Djava.io.tmpdir=${scratchFolder().path}`, '-Dorg.slf4j.simpleLogger.defaultLogLevel=off']
      return [program('java'), ...flags, '-cp', classPath, 'Driver']
    },
  },
  librdkafka: { version: LIBRDKAFKA_VERSION, warmUpMs: 500, prepare: buildCDriver },
  'franz-go': { version: FRANZ_VERSION, warmUpMs: 500, prepare: buildGoDriver },
  confluent: {
    version: CONFLUENT_VERSION,
    prepare: async (node) => [node.path, await bundle('peers/js/confluent.js', await buildConfluent(node))],
  },
  platformatic: {
    version: PLATFORMATIC_VERSION,
    async prepare(node) {
      if (!runsEveryClient(node.version))
        throw new Error(`it needs Node 22.22 or 24.6, not ${node.version}: use --node`)
      return fromNpm(node, 'platformatic', [`@platformatic/kafka@${PLATFORMATIC_VERSION}`, '@node-rs/crc32@1'])
    },
  },
  kafkajs: {
    version: KAFKAJS_VERSION,
    prepare: (node) => fromNpm(node, 'kafkajs', [`kafkajs@${KAFKAJS_VERSION}`, 'lz4-napi@2.10.0']),
  },
}

/** Another client's driver with fixed settings, or on an earlier release. These run only by name, or in a row. */
const VARIANTS: Record<string, { driver: string; settings: Settings; isRelease?: true }> = {
  release: { driver: 'millrace', settings: {}, isRelease: true },
  'release-1-in-flight': { driver: 'millrace', settings: { maxInFlight: 1 }, isRelease: true },
  'confluent-untuned': { driver: 'confluent', settings: {} },
}

export const USUAL_CLIENTS = Object.keys(RECIPES)
export const CLIENT_NAMES = [...USUAL_CLIENTS, ...Object.keys(VARIANTS)]

/** The client whose driver this one uses, and so whose workloads it can run. */
export function driverOf(name: string): string {
  return VARIANTS[name]?.driver ?? name
}

function release(ref: string): Recipe {
  return {
    version: ref,
    // Inside the release's folder, `millrace` resolves to the release.
    prepare: async (node) => [node.path, await bundle('drivers/millrace.ts', await buildRelease(ref))],
  }
}

/** Makes a client ready, or throws the reason why it is missing. */
export async function prepareClient(name: string, node: NodeBinary, releaseRef = DEFAULT_RELEASE): Promise<Client> {
  const { settings, isRelease } = VARIANTS[name] ?? {}
  const { version, warmUpMs = 1000, prepare } = isRelease ? release(releaseRef) : RECIPES[driverOf(name)]
  return { name, version, warmUpMs, settings, command: await prepare(node) }
}
