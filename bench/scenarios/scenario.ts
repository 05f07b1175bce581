/** What a scenario's program uses. It runs as plain JavaScript in a process of its own, with `gc` exposed. */
import { generateInput, readInput } from '../corpus.ts'
import type { Entry } from '../corpus-format.ts'
import type { Goal } from '../goal.ts'
import { MIB } from '../memory.ts'
import { type SinkOptions, startSink } from '../sink/sink.ts'
import { median } from '../statistics.ts'

/** One line of a scenario's result. One with no goal only explains the others. */
export interface Figure {
  label: string
  value: number | null
  goal?: Goal
}

export interface ScenarioSettings {
  /** Multiplies the amount of work: 1, or a twentieth under `--quick`. */
  scale: number
  inputFile: string | undefined
  sinkBundle: string
}

export interface Context {
  scale: number
  /** JSON lines from `--input`, or generated ones. */
  input: Entry[]
  /** Runs `work` against a new sink. It gives the number of records it delivered, which the sink must confirm. */
  withSink(options: SinkOptions, work: (brokers: string) => Promise<number>): Promise<void>
}

/** Takes the figures and hands them to the harness. */
export async function scenario(measure: (context: Context) => Promise<Figure[]>): Promise<void> {
  const { scale, inputFile, sinkBundle }: ScenarioSettings = JSON.parse(process.argv[2])
  const figures = await measure({
    scale,
    input: inputFile ? readInput(inputFile) : generateInput(),
    async withSink(options, work) {
      const sink = await startSink(process.execPath, sinkBundle, options)
      try {
        const sent = await work(sink.address)
        const { records } = await sink.tally()
        if (records !== sent) throw new Error(`${sent} records were sent, and the sink received ${records}`)
      } finally {
        await sink.close()
      }
    },
  })
  console.log(JSON.stringify(figures))
}

/** Runs the variants in turn, once to warm up and then `rounds` times, and gives the median of each. */
export async function interleave(rounds: number, variants: (() => Promise<number>)[]): Promise<number[]> {
  const samples = variants.map((): number[] => [])
  for (let round = 0; round <= rounds; round++) {
    for (const [index, variant] of variants.entries()) samples[index].push(await variant())
  }
  return samples.map((values) => median(values.slice(1)))
}

/** What the JavaScript heap, buffers and WebAssembly memory hold after a full collection. */
export function heldMiB(): number {
  // Buffers are freed after the collection that finds them dead, and the next one waits for that.
  for (let i = 0; i < 2; i++) globalThis.gc?.()
  const { heapUsed, external } = process.memoryUsage()
  return (heapUsed + external) / MIB
}

/** The process's CPU time so far. */
export function cpuUs(): number {
  const { user, system } = process.cpuUsage()
  return user + system
}
