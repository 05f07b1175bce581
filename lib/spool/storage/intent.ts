// What an exactly-once spool is about to commit. docs/spool-format.md describes the file.
import { randomBytes } from 'node:crypto'
import { join } from 'node:path'
import type { Context } from '../context.ts'
import { PLACE_BYTES, type Place, readPlace, writePlace } from './cursor.ts'
import { INTENT_FILE } from './layout.ts'
import { readTwin, TwinFile } from './twin-file.ts'

const HALF_BYTES = 64 * 1024
/** With the longest names, this many moves fit in a half. */
export const MAX_MOVES = 200
const TOKEN_BYTES = 8
const NO_TOKEN = '00'.repeat(TOKEN_BYTES)

/** Where one topic's cursor goes if the transaction commits. */
export interface Move {
  readonly topic: string
  readonly place: Place
}

export interface Intent {
  /** The spool's checkpoint in Kafka before the transaction, and after it if it commits. */
  readonly before: string
  readonly after: string
  readonly moves: readonly Move[]
}

export const NO_INTENT: Intent = { before: NO_TOKEN, after: NO_TOKEN, moves: [] }

export function newToken(): string {
  return randomBytes(TOKEN_BYTES).toString('hex')
}

/** Owns the spool's id and its last intent. Calls must not overlap. */
export class IntentFile {
  intent = NO_INTENT
  #id = newToken()
  /** Of the folder that the id was made for. */
  #inode: bigint
  readonly #ownInode: bigint
  readonly #context: Context
  readonly #file: TwinFile

  private constructor(context: Context, file: TwinFile, inode: bigint) {
    this.#context = context
    this.#file = file
    this.#inode = inode
    this.#ownInode = inode
  }

  /** Makes the file if there is none, as it cannot be made once the disk is full. */
  static async open(context: Context): Promise<IntentFile> {
    const { files, settings } = context
    const path = join(settings.dir, INTENT_FILE)
    const found = await readTwin(files, path, HALF_BYTES)
    if (found === 'damaged') context.log('error', `${path} is damaged. The records of its last transaction may repeat.`)
    const twin = found === 'damaged' ? null : found
    const { ino } = await files.disk.stat(settings.dir, { bigint: true })
    const file = new IntentFile(
      context,
      new TwinFile(files, path, '', HALF_BYTES, twin?.generation ?? null),
      BigInt.asUintN(64, ino),
    )
    if (twin !== null) file.#decode(twin.body)
    else await file.write(NO_INTENT).catch(() => {})
    return file
  }

  /** A spool with another id has another checkpoint, so a wiped folder inherits nothing. */
  get checkpointName(): string {
    return `spool-${this.#id}`
  }

  /** Gives a copied folder an id of its own. Call it once the intent that came with the copy is dealt with. */
  async disownIfCopied(): Promise<boolean> {
    if (this.#inode === this.#ownInode) return false
    await this.#write(newToken(), this.#ownInode, NO_INTENT)
    return true
  }

  /** Resolves once it is synced. */
  write(intent: Intent): Promise<void> {
    return this.#write(this.#id, this.#inode, intent)
  }

  async #write(id: string, inode: bigint, intent: Intent): Promise<void> {
    const head = Buffer.from(id + inode.toString(16).padStart(16, '0') + intent.before + intent.after, 'hex')
    const moves = intent.moves.map(({ topic, place }) => {
      const bytes = Buffer.concat([Buffer.alloc(PLACE_BYTES), Buffer.of(topic.length), Buffer.from(topic)])
      writePlace(bytes, 0, place)
      return bytes
    })
    await this.#context.reserve.spendOn(() => this.#file.write(Buffer.concat([head, ...moves])))
    this.#id = id
    this.#inode = inode
    this.intent = intent
  }

  #decode(body: Buffer): void {
    const [id, inode, before, after] = [0, 1, 2, 3].map((at) =>
      body.toString('hex', at * TOKEN_BYTES, (at + 1) * TOKEN_BYTES),
    )
    const moves: Move[] = []
    for (let at = 4 * TOKEN_BYTES; at < body.length; ) {
      const place = readPlace(body, at)
      const nameAt = at + PLACE_BYTES + 1
      at = nameAt + body[nameAt - 1]
      moves.push({ topic: body.toString('latin1', nameAt, at), place })
    }
    this.#id = id
    this.#inode = BigInt(`0x${inode}`)
    this.intent = { before, after, moves }
  }
}
