import { installProgram } from '../test/support/kafka/programs.ts'
import { run } from './install.ts'

/** The Node that runs the JavaScript clients and the sink. */
export interface NodeBinary {
  path: string
  version: string
  /** What an addon must be compiled for. */
  abi: string
}

/** Whether @platformatic/kafka runs on this version, as every other client does. */
export function runsEveryClient(version: string): boolean {
  const [major, minor] = version.split('.').map(Number)
  return major > 24 || (major === 24 && minor >= 6) || (major === 22 && minor >= 22)
}

async function defaultPath(): Promise<string> {
  if (runsEveryClient(process.versions.node)) return process.execPath
  return installProgram('node24').catch(() => process.execPath)
}

/** The Node asked for. By default this one if every client runs on it, and else Node 24 if that can be had. */
export async function findNode(requested?: string): Promise<NodeBinary> {
  const path = requested ?? (await defaultPath())
  const facts =
    'JSON.stringify({ path: process.execPath, version: process.versions.node, abi: process.versions.modules })'
  try {
    return JSON.parse(await run([path, '-p', facts]))
  } catch {
    throw new Error(`${path} does not run as Node. --node takes the path of a node binary.`)
  }
}
