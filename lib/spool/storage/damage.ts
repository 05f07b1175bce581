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

/** Keeps copies of one topic's damaged stretches, and reports each. */
export class DamageKeeper {
  readonly #context: Context
  readonly #found: RecoveryScan
  readonly #names: Set<string>

  constructor(context: Context, found: RecoveryScan) {
    this.#context = context
    this.#found = found
    this.#names = new Set(found.damagedNames)
  }

  get count(): number {
    return this.#names.size
  }

  /** A loss that is met again after a crash gets the same name, so it is reported only once. */
  async keep({ sequence, records, file, from, to }: Loss): Promise<void> {
    const context = this.#context
    const { topic, folder } = this.#found
    const name = `${padded(sequence)}-${file?.id ?? 'missing'}-${from}${DAMAGED_SUFFIX}`
    if (this.#names.has(name)) return
    const path = join(folder, name)
    // A generator opens the file only once the copy is ready to read it.
    async function* stretch(): AsyncGenerator<Buffer> {
      if (file !== null && from < to)
        yield* context.files.disk.createReadStream(file.path, { start: from, end: to - 1 })
    }
    await context.reserve.spendOn(() => context.files.replace(path, stretch()))
    this.#names.add(name)
    const damage = { topic, records, bytes: to - from, path }
    context.log(
      'error',
      `The spool cannot read ${records} records of topic ${topic}, and goes on without them. ` +
        `Their ${damage.bytes} bytes are kept in ${path}. Check the disk.`,
    )
    context.tell('onDamage', () => context.settings.onDamage?.(damage))
  }
}
