import { closeSync, openSync, readSync } from 'node:fs'
import type { Entry } from './corpus-format.ts'
import type { Workload } from './workloads.ts'

/** Every driver holds its corpus in memory, so a large one would show in peak RSS. */
const MAX_INPUT_BYTES = 2 * 2 ** 20
const MAX_LINE_BYTES = 200_000
const MAX_LINES = 8192
const GENERATED_LINES = 1700

function readStart(file: string): Buffer {
  const start = Buffer.alloc(MAX_INPUT_BYTES)
  let descriptor: number | undefined
  try {
    descriptor = openSync(file, 'r')
    let length = 0
    for (let count = 1; count > 0 && length < start.length; length += count) {
      count = readSync(descriptor, start, length, start.length - length, null)
    }
    return start.subarray(0, length)
  } catch (error) {
    throw new Error(
      `Cannot read ${file} (${(error as NodeJS.ErrnoException).code}). --input takes a file of JSON lines.`,
    )
  } finally {
    if (descriptor !== undefined) closeSync(descriptor)
  }
}

function toEntry(file: string, line: string, lineNumber: number): Entry {
  const place = `Line ${lineNumber} of ${file}`
  if (Buffer.byteLength(line) > MAX_LINE_BYTES) {
    throw new Error(`${place} is over ${MAX_LINE_BYTES} bytes. --input takes one small JSON value on each line.`)
  }
  try {
    const id: unknown = JSON.parse(line)?.id
    return { key: String(typeof id === 'string' || typeof id === 'number' ? id : lineNumber), value: line }
  } catch {
    throw new Error(`${place} is not JSON. --input takes UTF-8 text with one JSON value on each line.`)
  }
}

/** The first lines of a JSON Lines file, each keyed by its `id`, or by its line number if it has none. */
export function readInput(file: string): Entry[] {
  const start = readStart(file)
  const lines = new TextDecoder().decode(start).split(/\r?\n/)
  const isCutShort = start.length === MAX_INPUT_BYTES && lines.length > 1
  if (isCutShort) lines.pop()
  const entries: Entry[] = []
  for (const [index, line] of lines.entries()) {
    if (line.trim() !== '' && entries.length < MAX_LINES) entries.push(toEntry(file, line, index + 1))
  }
  if (entries.length === 0) throw new Error(`${file} has no records. --input takes one JSON value on each line.`)
  return entries
}

/** Numbers in [0, 1) that are the same on every run. */
export function seededRandom(): () => number {
  let state = 0x2545f491
  return () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0
    return state / 2 ** 32
  }
}

/** Made-up seismic events of about 700 bytes, which repeat their field names and little else, as real events do. */
export function generateInput(): Entry[] {
  const random = seededRandom()
  const number = (max: number, decimals = 0): number => Number((random() * max).toFixed(decimals))
  const pick = (words: string): string => words.split(' ')[Math.floor(random() * words.split(' ').length)]
  return Array.from({ length: GENERATED_LINES }, (_, index) => {
    const net = pick('ci nc ak us nn uw hv pr')
    const code = String(10_000_000 + number(80_000_000))
    const id = net + code
    const mag = number(5, 2)
    const town = pick('Red Cedar Lake Pine Stone Fair Oak North') + pick('ford ville wood haven field port dale')
    const place = `${number(99)}km ${pick('N NE E SE S SW W NW')} of ${town}, ${pick('CA Alaska Nevada Hawaii')}`
    const time = 1_700_000_000_000 + index * 350_000 + number(300_000)
    const links = {
      url: `https://quakes.example.org/earthquakes/eventpage/${id}`,
      detail: `https://quakes.example.org/earthquakes/feed/v1.0/detail/${id}.geojson`,
    }
    const review = { felt: null, cdi: null, mmi: null, alert: null, status: pick('automatic reviewed'), tsunami: 0 }
    const types = `,geoserve,nearby-cities,origin,phase-data,${pick('scitech-link dyfi focal-mechanism')},`
    const source = { sig: number(400), net, code, ids: `,${id},`, sources: `,${net},`, types }
    const fit = { nst: number(60), dmin: number(1, 5), rms: number(1, 2), gap: number(300), magType: pick('ml md mb') }
    const summary = { mag, place, time, updated: time + number(9e6), tz: -480, title: `M ${mag} - ${place}` }
    const properties = { ...summary, ...links, ...review, ...source, ...fit, type: 'earthquake' }
    const geometry = { type: 'Point', coordinates: [-number(180, 7), number(70, 4), number(40, 2)] }
    return { key: id, value: JSON.stringify({ type: 'Feature', properties, geometry, id }) }
  })
}

/** A workload's records: the input's lines, or keyless slices of its text. */
export function corpusOf(input: Entry[], records: Workload['records']): Entry[] {
  if (records === 'json') return input
  const count = Math.max(2, Math.min(4096, Math.floor(1_000_000 / records)))
  const text = Buffer.alloc(count * records, input.map(({ value }) => `${value}\n`).join(''))
  return Array.from({ length: count }, (_, i) => ({ key: null, value: text.subarray(i * records, (i + 1) * records) }))
}

/** The mean size of a record's key and value together. */
export function meanRecordBytes(corpus: Entry[]): number {
  const sizes = corpus.map(({ key, value }) => Buffer.byteLength(key ?? '') + Buffer.byteLength(value))
  return sizes.reduce((sum, size) => sum + size) / corpus.length
}
