import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process'
import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import type { Socket } from 'node:net'
import { delimiter, join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { cached } from './cache.ts'
import { kafkaJars, QUICK_JVM } from './jars.ts'
import { runProgram, scratchFolder, tether } from './processes.ts'
import { program } from './programs.ts'
import { type KafkaVersion, kafkaAtLeast } from './versions.ts'

const DATA = 0
const DONE = 1
const FRAME_HEADER_BYTES = 5

/** The release whose Java client is used. The 4.x client refuses brokers older than 2.1. */
export type JavaClient = '4.4.0' | '3.9.1'

/** Compiles a Java file against a release's jars, once for each content, and gives the class path to run it with. */
export async function compileJava(sourcePath: string, version: KafkaVersion): Promise<string> {
  const jars = join(await kafkaJars(version), '*')
  const digest = createHash('sha256').update(readFileSync(sourcePath)).digest('hex').slice(0, 16)
  const classes = await cached(`classes/${version}-${digest}`, async (folder) => {
    await runProgram(`${program('java')}c`, ['--release', '17', '-proc:none', '-cp', jars, '-d', folder, sourcePath])
  })
  return [classes, jars].join(delimiter)
}

const toolsByClient = new Map<JavaClient, ChildProcessWithoutNullStreams>()
let lastCall: Promise<unknown> = Promise.resolve()

/** Runs a command of Tools.java. Calls take turns in one JVM, which keeps this process alive only during a call. */
export function callJava(
  words: string[],
  onData: (payload: Buffer) => void = () => {},
  client: JavaClient = kafkaAtLeast('2.1') ? '4.4.0' : '3.9.1',
): Promise<void> {
  const call = lastCall.then(async () => {
    const tools = toolsByClient.get(client) ?? (await startTools(client))
    tools.ref()
    try {
      await exchange(tools, words, onData)
    } finally {
      tools.unref()
    }
  })
  lastCall = call.catch(() => {})
  return call
}

async function startTools(client: JavaClient): Promise<ChildProcessWithoutNullStreams> {
  const classPath = await compileJava(fileURLToPath(new URL('Tools.java', import.meta.url)), client)
  // The codecs unpack native libraries into the temporary folder, and a killed JVM leaves them there.
  const flags = [`-Djava.io.tmpdir=${scratchFolder().path}`, '-Dorg.slf4j.simpleLogger.defaultLogLevel=off']
  const tools = tether(spawn(program('java'), [...QUICK_JVM, ...flags, '-cp', classPath, 'Tools']))
  for (const pipe of [tools.stdin, tools.stdout, tools.stderr]) (pipe as Socket).unref()
  tools.stderr.resume()
  tools.once('exit', () => toolsByClient.delete(client))
  toolsByClient.set(client, tools)
  return tools
}

function exchange(tools: ChildProcessWithoutNullStreams, words: string[], onData: (payload: Buffer) => void) {
  return new Promise<void>((resolve, reject) => {
    let pending: Buffer = Buffer.alloc(0)
    let failure: unknown
    const finish = () => {
      tools.stdout.off('data', onChunk)
      tools.off('exit', onExit)
      if (failure) reject(failure)
      else resolve()
    }
    const onExit = (code: number | null) => {
      failure ??= new Error(`The Java tools exited with code ${code}`)
      finish()
    }
    const onChunk = (chunk: Buffer) => {
      pending = pending.length > 0 ? Buffer.concat([pending, chunk]) : chunk
      while (pending.length >= FRAME_HEADER_BYTES && pending.length >= FRAME_HEADER_BYTES + pending.readInt32BE()) {
        const kind = pending[4]
        const payload = pending.subarray(FRAME_HEADER_BYTES, FRAME_HEADER_BYTES + pending.readInt32BE())
        pending = pending.subarray(FRAME_HEADER_BYTES + payload.length)
        if (kind !== DATA) {
          if (kind !== DONE) failure ??= new Error(`Java's ${words[0]} failed: ${payload}`)
          return finish()
        }
        // After a failure the answer is still read to its end, or the next call would receive the rest.
        try {
          if (!failure) onData(payload)
        } catch (error) {
          failure = error
        }
      }
    }
    tools.stdout.on('data', onChunk)
    tools.once('exit', onExit)
    tools.stdin.write(`${words.join('\t')}\n`)
  })
}
