import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { installProgram } from '../../test/support/kafka/programs.ts'
import { peakRssMiB } from '../memory.ts'
import { type Figure, interleave, scenario } from './scenario.ts'

const BLOCK_BYTES = 1_000_000
const MILLRACE = [process.execPath, 'dist/cli.js', 'produce', '-q']
/** Millrace's default guarantees, and its placement of keys. */
const KCAT_FLAGS = ['acks=all', 'enable.idempotence=true', 'partitioner=murmur2_random'].flatMap((set) => ['-X', set])

/** About a megabyte of whole lines, which is piped in again and again. */
function blockOf(lineAt: (index: number) => string): { bytes: Buffer; lineCount: number } {
  const lines: Buffer[] = []
  for (let length = 0; length < BLOCK_BYTES; length += lines[lines.length - 1].length) {
    lines.push(Buffer.from(`${lineAt(lines.length)}\n`))
  }
  return { bytes: Buffer.concat(lines), lineCount: lines.length }
}

await scenario(async ({ scale, input, withSink }) => {
  /** The time is the whole process's, start-up included. */
  async function pipeInto(command: string[], block: ReturnType<typeof blockOf>, blockCount: number) {
    const result = { recordsPerSecond: 0, rssMiB: null as number | null }
    await withSink({}, async (brokers) => {
      const startMs = performance.now()
      const args = [...command.slice(1), '-b', brokers, '-t', 'lines']
      const child = spawn(command[0], args, { stdio: ['pipe', 'inherit', 'inherit'] })
      const exited = once(child, 'exit')
      for (let sent = 0; sent < blockCount; sent++)
        if (!child.stdin.write(block.bytes)) await once(child.stdin, 'drain')
      // It has taken all but the pipe's last few lines, and cannot be asked once it has ended.
      result.rssMiB = peakRssMiB(child.pid)
      child.stdin.end()
      const [exitCode] = await exited
      if (exitCode !== 0) throw new Error(`${command.join(' ')} ended with ${exitCode}`)
      result.recordsPerSecond = (block.lineCount * blockCount * 1000) / (performance.now() - startMs)
      return block.lineCount * blockCount
    })
    return result
  }

  const kcat = [await installProgram('kcat'), '-P', ...KCAT_FLAGS]
  const short = blockOf((index) => String(index).padEnd(100, '.'))
  const entryAt = (index: number) => input[index % input.length]
  const keyed = blockOf((index) => `${entryAt(index).key ?? index}\t${entryAt(index).value}`)
  const contests = [
    { name: '100-byte lines', block: short, flags: [] },
    { name: 'Keyed JSON lines', block: keyed, flags: ['-K', '\t'] },
    { name: 'Keyed JSON lines, lz4', block: keyed, flags: ['-K', '\t', '-z', 'lz4'] },
  ]
  const figures: Figure[] = []
  for (const { name, block, flags } of contests) {
    const [ours, theirs] = await interleave(
      Math.ceil(5 * scale),
      [MILLRACE, kcat].map((command) => async () => {
        return (await pipeInto([...command, ...flags], block, Math.ceil(1000 * scale))).recordsPerSecond
      }),
    )
    figures.push(
      { label: `${name}: records/s, millrace produce`, value: ours },
      { label: `${name}: records/s, kcat -P`, value: theirs },
      { label: `${name}: ratio`, value: ours / theirs, goal: { atLeast: 1 } },
    )
  }

  const peaks: (number | null)[] = []
  for (const sizeMb of [10, Math.ceil(1000 * scale), Math.ceil(10_000 * scale)]) {
    const { rssMiB } = await pipeInto(MILLRACE, short, sizeMb)
    peaks.push(rssMiB)
    figures.push({ label: `Peak RSS for ${sizeMb} MB, MiB`, value: rssMiB })
  }
  const [small, medium, large] = peaks
  return [
    ...figures,
    { label: 'The largest against the middle one', value: medium && large && large / medium, goal: { atMost: 1.1 } },
    { label: 'The largest against 10 MB', value: small && large && large / small, goal: { atMost: 1.25 } },
  ]
})
