/** The file from which every driver takes its records: for each, a key and a value, each after an int32 length. */

export interface Entry {
  key: string | Buffer | null
  value: string | Buffer
}

const NULL_LENGTH = -1

export function encodeCorpus(entries: Entry[]): Buffer {
  const parts: Buffer[] = []
  for (const field of entries.flatMap(({ key, value }) => [key, value])) {
    const bytes = Buffer.from(field ?? '')
    const prefix = Buffer.alloc(4)
    prefix.writeInt32BE(field === null ? NULL_LENGTH : bytes.length)
    parts.push(prefix, bytes)
  }
  return Buffer.concat(parts)
}

export function decodeCorpus(corpus: Buffer, asText: boolean): Entry[] {
  let at = 0
  function readField(): Entry['key'] {
    const length = corpus.readInt32BE(at)
    at += 4
    if (length === NULL_LENGTH) return null
    at += length
    return asText ? corpus.toString('utf8', at - length, at) : corpus.subarray(at - length, at)
  }
  const entries: Entry[] = []
  while (at < corpus.length) entries.push({ key: readField(), value: readField() ?? '' })
  return entries
}
