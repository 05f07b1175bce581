import { mkdirSync, readFileSync } from 'node:fs'
import type { HeapProfiler, Profiler } from 'node:inspector'
import { basename, join } from 'node:path'
import type { Client } from './clients.ts'
import type { Track } from './contest.ts'
import { formatNumber, formatTable } from './format.ts'

const LINES_SHOWN = 20

type Cost = [frame: Profiler.ProfileNode['callFrame'], amount: number]

/** Adds up the costs of each function, wherever it was called from. The dearest comes first. */
export function byFunction(costs: Cost[]): [name: string, amount: number][] {
  const totals = new Map<string, number>()
  for (const [{ functionName, url, lineNumber }, amount] of costs) {
    const name = `${functionName || '(anonymous)'}${url ? ` ${basename(url)}:${lineNumber + 1}` : ''}`
    totals.set(name, (totals.get(name) ?? 0) + amount)
  }
  return [...totals].filter(([, amount]) => amount > 0).sort((a, b) => b[1] - a[1])
}

function allocations(node: HeapProfiler.SamplingHeapProfileNode): Cost[] {
  return [[node.callFrame, node.selfSize], ...node.children.flatMap(allocations)]
}

function sum(costs: [string, number][]): number {
  return costs.reduce((total, [, amount]) => total + amount, 0)
}

function hottestFunctions(file: string, nsPerRecord: number): string {
  const { nodes }: Profiler.Profile = JSON.parse(readFileSync(file, 'utf8'))
  const costs = byFunction(nodes.map(({ callFrame, hitCount }) => [callFrame, hitCount ?? 0]))
  const total = sum(costs)
  const rows = costs.map(([name, hits]) => [name, (100 * hits) / total, (nsPerRecord * hits) / total])
  return formatTable(['Function', '% of time', 'ns/record'], rows.slice(0, LINES_SHOWN))
}

function largestAllocators(file: string, records: number): string {
  const { head }: HeapProfiler.SamplingHeapProfile = JSON.parse(readFileSync(file, 'utf8'))
  const costs = byFunction(allocations(head))
  const rows = costs.slice(0, LINES_SHOWN / 2).map(([name, bytes]) => [name, bytes / records])
  const total = `Allocated on the JavaScript heap: ${formatNumber(sum(costs) / records)} bytes a record`
  return `${total}\n\n${formatTable(['Function', 'bytes/record'], rows)}`
}

/** Profiles a warm JavaScript client, first for CPU and then for allocation, since each would distort the other. */
export async function profile(track: Track, client: Client, seconds: number, dir: string): Promise<string> {
  mkdirSync(dir, { recursive: true })
  const stem = join(dir, `${client.name}-${track.workload.name}`)
  const driver = track.launch(client)
  try {
    await track.round(driver, client.warmUpMs)
    const cpu = await track.round(driver, seconds * 1000, `cpu ${stem}.cpuprofile`)
    const heap = await track.round(driver, seconds * 1000, `heap ${stem}.heapprofile`)
    return [
      `### ${client.name}: ${track.workload.title}`,
      `${formatNumber(cpu.records / cpu.seconds)} records/s under the profiler`,
      hottestFunctions(`${stem}.cpuprofile`, (cpu.seconds * 1e9) / cpu.records),
      largestAllocators(`${stem}.heapprofile`, heap.records),
      `Chrome's DevTools open ${stem}.cpuprofile and .heapprofile`,
    ].join('\n\n')
  } finally {
    await driver.stop()
  }
}
