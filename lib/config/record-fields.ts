import { nearestName } from './nearest-name.ts'

const FIELDS = ['topic', 'value', 'key', 'headers', 'partition', 'timestamp', 'context']
/** A program's first records are all looked at, as they are likely to come from each place that sends. */
const FIRST_RECORDS = 1000
/** After those, one in this many. It is a prime, so that records which take turns are all seen. */
const STRIDE = 251
const MAX_REMEMBERED_NAMES = 100

/** Finds misspelt fields in a sample of records. Other fields may be the caller's own, and are let be. */
export class FieldWatch {
  readonly #warn: (message: string) => void
  readonly #seen = new Set(FIELDS)
  #untilNext = 0
  #lookedAt = 0

  constructor(warn: (message: string) => void) {
    this.#warn = warn
  }

  sample(record: object): void {
    if (--this.#untilNext < 0) this.#look(record)
  }

  #look(record: object): void {
    this.#untilNext = ++this.#lookedAt < FIRST_RECORDS ? 0 : STRIDE - 1
    // Bytes or an array in a record's place are about to be refused, and have a name for each element.
    if (this.#seen.size >= MAX_REMEMBERED_NAMES || !('value' in record)) return
    for (const name in record) {
      if (this.#seen.has(name)) continue
      if (this.#seen.add(name).size > MAX_REMEMBERED_NAMES) return
      const slip = slipIn(record, name)
      if (slip !== '') this.#warn(`A record's field is ignored. ${slip}`)
    }
  }
}

function slipIn(record: object, name: string): string {
  const meant = nearestName(name, FIELDS)
  return meant === undefined || meant in record ? '' : `It has ${name.slice(0, 100)}: did you mean ${meant}?`
}

/** Why a record that lacks its topic or its value has that shape, if that can be told. */
export function shapeAdvice(record: unknown): string {
  if (typeof record !== 'object' || record === null || ArrayBuffer.isView(record)) return ''
  if (Array.isArray(record)) return 'This is an array. Send each record by itself, or give them all to sendAll.'
  if ('topic' in record && 'value' in record) return ''
  if ('messages' in record || 'topicMessages' in record) {
    return "This is kafkajs's { topic, messages }. Send each message as { topic, key, value }, or import millrace/kafkajs."
  }
  const names = Object.keys(record).slice(0, MAX_REMEMBERED_NAMES)
  return names.map((name) => (FIELDS.includes(name) ? '' : slipIn(record, name))).find(Boolean) ?? ''
}
