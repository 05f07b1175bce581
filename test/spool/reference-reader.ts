// Reads sound files as docs/spool-format.md describes them. It shares no code with the spool.
import * as assert from 'uvu/assert'

export function crc32c(bytes: Uint8Array): number {
  let crc = ~0
  for (const byte of bytes) {
    crc ^= byte
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0)
  }
  return ~crc >>> 0
}

function readerOf(content: Buffer) {
  const reader = {
    at: 0,
    take(length: number): Buffer {
      reader.at += length
      assert.ok(reader.at <= content.length)
      return content.subarray(reader.at - length, reader.at)
    },
    unsigned: (length: number): number => Number(BigInt(`0x${reader.take(length).toString('hex')}`)),
    field(): Buffer | null {
      const length = reader.take(4).readInt32BE()
      return length === -1 ? null : reader.take(length)
    },
    checksumFrom(start: number): void {
      assert.is(crc32c(content.subarray(start, reader.at)), reader.unsigned(4))
    },
    header() {
      assert.equal([String(reader.take(8)), reader.unsigned(2)], ['MILLRACE', 2])
      const [topicLength, count] = [reader.unsigned(2), reader.unsigned(4)]
      const topic = String(reader.take(topicLength))
      reader.checksumFrom(0)
      return { topic, count }
    },
  }
  return reader
}

export function parseSegment(name: string, content: Buffer) {
  const read = readerOf(content)
  const header = read.header()
  const records = []
  while (read.at < content.length) {
    const start = read.at
    assert.is(read.take(4).toString('hex'), name.slice(17, 25))
    const [checksum, size, flagged, timestamp] = [4, 4, 4, 8].map(read.unsigned)
    const index = flagged % 2 ** 31
    assert.equal([checksum, index], [crc32c(content.subarray(start + 8, start + size)), records.length])
    const partition = read.take(4).readInt32BE()
    const origin = flagged === index ? {} : { appendedAtMs: read.unsigned(8), position: read.field()?.toString() }
    const [key, value] = [read.field(), read.field()]
    const headers: [string, Buffer | null][] = []
    while (read.at < start + size) headers.push([String(read.field()), read.field()])
    records.push({ key, value, headers, timestamp, ...origin, ...(partition === -1 ? {} : { partition }) })
  }
  return { ...header, records }
}

export function parseCursor(page: Buffer) {
  const read = readerOf(page)
  const { topic } = read.header()
  const start = read.at
  const [place, logEnd] = [0, 1].map(() => ({
    sequence: read.unsigned(8),
    segmentId: read.take(8).toString('hex'),
    position: read.unsigned(8),
  }))
  const [sent, crashes, deaths, trial, flagCount] = [4, 2, 1, 1, 4].map(read.unsigned)
  read.checksumFrom(start)
  const flags = read.take(Math.ceil(flagCount / 8))
  read.checksumFrom(start + 60)
  const settled = Array.from({ length: flagCount }, (_, bit) => bit).filter((bit) => (flags[bit >> 3] >> (bit % 8)) & 1)
  return { topic, place, logEnd, sent, crashes, deaths, isIsolated: trial === 1, settled }
}
