import { createReadStream } from 'node:fs'
import { join } from 'node:path'
import type { Context } from '../context.ts'
import { DAMAGED_SUFFIX, type EntryFile, padded } from './layout.ts'
import type { RecoveryScan } from './recovery-scan.ts'

/** Records that cannot be read, and the stretch of a file where they should be. */
export interface Loss {
  /** The number of the first. */
  readonly sequence: number
  readonly records: number
  /** `null` if the file itself is missing. */
  readonly file: EntryFile | null
  readonly from: number
  readonly to: number
}

/** Keeps copies of one topic's damaged stretches, and tells of each. */
export class DamageKeeper {
  readonly #context: Context
  readonly #topic: string
  readonly #folder: string
  readonly #names: Set<string>

  constructor(context: Context, { topic, folder, damagedNames }: RecoveryScan) {
    this.#context = context
    this.#topic = topic
    this.#folder = folder
    this.#names = new Set(damagedNames)
  }

  get count(): number {
    return this.#names.size
  }

  /** A loss that is met again after a crash has the same name, and is told only once. */
  async keep({ sequence, records, file, from, to }: Loss): Promise<void> {
    const context = this.#context
    const name = `${padded(sequence)}-${file?.id ?? 'missing'}-${from}${DAMAGED_SUFFIX}`
    if (this.#names.has(name)) return
    const path = join(this.#folder, name)
    await context.files.replace(path, file === null || from === to ? [] : stretchOf(file.path, from, to))
    this.#names.add(name)
    const damage = { topic: this.#topic, records, bytes: to - from, path }
    context.log(
      'error',
      `The spool cannot read ${records} records of topic ${damage.topic}, and goes on without them. ` +
        `Their ${damage.bytes} bytes are kept in ${path}. Check the disk.`,
    )
    context.tell('onDamage', () => context.settings.onDamage?.(damage))
  }
}

/** The file is opened only once the copy is ready for it. */
async function* stretchOf(path: string, from: number, to: number): AsyncGenerator<Buffer> {
  yield* createReadStream(path, { start: from, end: to - 1 })
}
