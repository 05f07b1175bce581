// A source's position is stored in its record's entry. The `position` file keeps the last one beyond that entry's life.
import { join } from 'node:path'
import { Semaphore } from '../tasks.ts'
import { PLACE_BYTES, type Place, placeAt, readPlace, writePlace } from './cursor.ts'
import { positionOf } from './entry.ts'
import type { Files } from './files.ts'
import { type EntryFile, POSITION_FILE } from './layout.ts'
import { type Run, scan } from './scan.ts'
import { readTwin, TwinFile } from './twin-file.ts'

export const MAX_POSITION_BYTES = 2048
const HALF_BYTES = 4096

/** The last position among the records before a place. */
export interface Noted {
  readonly position: string | null
  readonly through: Place
}

export interface PositionScan extends Noted {
  /** Both are `null` if the file is damaged. */
  readonly topic: string | null
  readonly generation: number | null
}

/** `null` if the topic has never been given a position. */
export async function readPositionFile(files: Files, folder: string): Promise<PositionScan | null> {
  const twin = await readTwin(files, join(folder, POSITION_FILE), HALF_BYTES)
  if (twin === null) return null
  if (twin === 'damaged') return { position: null, through: placeAt(0), topic: null, generation: null }
  const { topic, generation, body } = twin
  const position = body[PLACE_BYTES] === 1 ? body.toString('utf8', PLACE_BYTES + 1) : null
  return { position, through: readPlace(body, 0), topic, generation }
}

export function lastPositionIn({ bytes, offsets }: Run): string | null {
  for (let index = offsets.length - 2; index >= 0; index--) {
    const position = positionOf(bytes, offsets[index])
    if (position !== null) return position
  }
  return null
}

/** Reads what was appended since the file was written, which is about a second's worth. */
export async function findLastPosition(files: Files, segments: EntryFile[], noted: Noted): Promise<string | null> {
  const { through } = noted
  let { position } = noted
  for (const segment of segments) {
    const isPartly = segment.id === through.segmentId
    if (!isPartly && segment.number < through.sequence) continue
    const [from, index] = isPartly ? [through.position, through.sequence - segment.number] : [0, 0]
    await files.readIfPresent(segment.path, async (handle) => {
      for await (const { run } of scan(handle, segment, from, index))
        position = (run && lastPositionIn(run)) ?? position
    })
  }
  return position
}

/** Owns one topic's last position, in memory and in its file. */
export class PositionKeeper {
  /** That of the last synced record that has one. */
  last: string | null
  readonly #file: TwinFile
  readonly #turns = new Semaphore()
  #end: Place
  #isUsed: boolean
  /** How far the file goes, and how many of its halves go that far. */
  #saved: { readonly sequence: number; readonly halves: number }

  constructor(
    files: Files,
    found: {
      topic: string
      folder: string
      end: Place
      lastPosition: string | null
      positionFile: PositionScan | null
    },
  ) {
    const { topic, folder, positionFile } = found
    this.last = found.lastPosition
    this.#end = found.end
    this.#isUsed = positionFile !== null
    this.#saved = { sequence: positionFile?.generation ? positionFile.through.sequence : -1, halves: 2 }
    this.#file = new TwinFile(files, join(folder, POSITION_FILE), topic, HALF_BYTES, positionFile?.generation ?? null)
  }

  /** Whether the topic has a file, which keeps its folder for good. */
  get isUsed(): boolean {
    return this.#isUsed
  }

  /** Call it before a position is written to the log: `open` looks for positions only where it finds the file. */
  async prepare(): Promise<void> {
    this.#isUsed = true
    if (!this.#file.isInPlace) await this.#write()
  }

  /** The log is synced up to `end`. `position` is the last among the new records, if any has one. */
  advance(end: Place, position: string | null): void {
    this.#end = end
    this.last = position ?? this.last
  }

  /** Makes the file stand in for the records before `sequence`, so that they can be deleted. */
  async cover(sequence: number): Promise<void> {
    if (this.#isUsed && this.#saved.sequence < sequence) await this.#write()
  }

  /** Brings one half up to date, so that two calls leave the position safe from damage to either. */
  async refresh(): Promise<void> {
    if (this.#isUsed && (this.#saved.sequence < this.#end.sequence || this.#saved.halves < 2)) await this.#write()
  }

  #write(): Promise<void> {
    return this.#turns.run(async () => {
      const { sequence } = this.#end
      const body = Buffer.concat([Buffer.alloc(PLACE_BYTES + 1), Buffer.from(this.last ?? '')])
      writePlace(body, 0, this.#end)
      body[PLACE_BYTES] = Number(this.last !== null)
      await this.#file.write(body)
      this.#saved = { sequence, halves: sequence === this.#saved.sequence ? 2 : 1 }
    })
  }
}
