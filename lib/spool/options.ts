import { resolve } from 'node:path'
import { isDefinition } from '../api/topic-definition.ts'
import { OptionReader } from '../config/option-reader.ts'
import type { Logger, Producer } from '../index.ts'
import { type IdIndexes, toIndexes } from './storage/id-ranges.ts'
import { MAX_POSITION_BYTES } from './storage/position.ts'
import type { AppendOptions, RejectedFilter, SpoolOptions } from './types.ts'

const MIB = 2 ** 20
const OPTIONS = [
  'dir',
  'producer',
  'maxBytes',
  'whenFull',
  'maxAgeMs',
  'segmentBytes',
  'idHeader',
  'maxCrashes',
  'onRejected',
  'onDropped',
  'onDamage',
  'onUndecided',
  'logger',
] satisfies (keyof SpoolOptions)[]

export interface Settings {
  readonly dir: string
  readonly producer: Producer<unknown, unknown>
  readonly maxBytes: number
  readonly whenFull: 'refuse' | 'drop-oldest'
  readonly maxAgeMs: number
  readonly segmentBytes: number
  readonly idHeader: string | null
  readonly maxCrashes: number
  readonly onRejected: NonNullable<SpoolOptions['onRejected']> | null
  readonly onDropped: NonNullable<SpoolOptions['onDropped']> | null
  readonly onDamage: NonNullable<SpoolOptions['onDamage']> | null
  readonly onUndecided: NonNullable<SpoolOptions['onUndecided']> | null
  readonly logger: Logger | null
}

export function toSettings(options: unknown): Settings {
  const read = new OptionReader(options, '', OPTIONS)
  const dir = readDir(read)
  // The producer is known by its shape, because a program may hold both the ESM and the CommonJS build.
  const producer = read.raw('producer') as Settings['producer'] | undefined
  if (typeof producer?.priorityOf !== 'function') return read.refuse('producer', 'a Producer')
  const logger = read.raw('logger') as Logger | undefined
  if (logger !== undefined && (typeof logger?.warn !== 'function' || typeof logger.error !== 'function')) {
    return read.refuse('logger', 'an object with the methods of console')
  }
  const maxBytes = read.integer('maxBytes', 1024 * MIB, 1024, Number.POSITIVE_INFINITY)
  const whenFull = read.oneOf<Settings['whenFull']>('whenFull', 'refuse', ['refuse', 'drop-oldest'])
  const segmentBytes = read.integer('segmentBytes', Math.min(Math.floor(maxBytes / 16), 64 * MIB), 64, 1024 * MIB)
  if (whenFull === 'drop-oldest' && segmentBytes > maxBytes / 4) {
    read.refuse('segmentBytes', 'at most a quarter of maxBytes', ' Records are dropped a segment at a time.')
  }
  return {
    dir,
    producer,
    maxBytes,
    whenFull,
    maxAgeMs: read.integer('maxAgeMs', Number.POSITIVE_INFINITY, 1, Number.POSITIVE_INFINITY),
    segmentBytes,
    idHeader: read.string('idHeader', null, 1),
    maxCrashes: read.integer('maxCrashes', 3, 1, 1000),
    onRejected: read.callback('onRejected'),
    onDropped: read.callback('onDropped'),
    onDamage: read.callback('onDamage'),
    onUndecided: read.callback('onUndecided'),
    logger: logger ?? null,
  }
}

/** The path is made absolute, so that a change of the working folder does not move the spool. */
export function readDir(read: OptionReader): string {
  return resolve(read.string('dir', null, 1) ?? read.refuse('dir', "a folder's path"))
}

/** It builds a reader only to explain a mistake, as it runs for each record. */
export function readPosition(options: AppendOptions | undefined): string | undefined {
  // A number is the index that `map` and `forEach` pass.
  if (options === undefined || typeof options === 'number') return undefined
  const position = options?.position
  if (typeof position === 'string' && fitsAsPosition(position)) return position
  const read = new OptionReader(options, '', ['position'])
  if (position === undefined) return undefined
  return read.refuse('position', `well-formed text of at most ${MAX_POSITION_BYTES} bytes`)
}

/** UTF-8 cannot hold half of a surrogate pair, so such text would come back changed. */
function fitsAsPosition(text: string): boolean {
  return (
    (3 * text.length <= MAX_POSITION_BYTES || Buffer.byteLength(text) <= MAX_POSITION_BYTES) &&
    (text as string & { isWellFormed(): boolean }).isWellFormed()
  )
}

/** `null` stands for every topic. */
export function readTopicFilter(filter: unknown): string | null {
  return readTopic(new OptionReader(filter, '', ['topic']))
}

function readTopic(read: OptionReader): string | null {
  const given = read.raw('topic')
  return isDefinition(given) ? given.name : read.string('topic', null, 1)
}

export interface Choice {
  hasTopic(topic: string): boolean
  hasId(id: string): boolean
  /** `null` if every id is chosen. */
  readonly indexes: IdIndexes | null
}

export function toChoice(filter: RejectedFilter): Choice {
  const read = new OptionReader(filter, '', ['topic', 'ids'])
  const topic = readTopic(read)
  const ids = read.raw('ids')
  if (ids !== undefined && !(Array.isArray(ids) && ids.every((id) => typeof id === 'string'))) {
    read.refuse('ids', 'an array of strings')
  }
  const chosen = ids === undefined ? null : new Set(ids as string[])
  return {
    hasTopic: (name) => topic === null || name === topic,
    hasId: (id) => chosen === null || chosen.has(id),
    indexes: chosen && toIndexes(chosen),
  }
}
