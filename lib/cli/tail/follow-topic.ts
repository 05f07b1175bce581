import { ProducerError } from '../../index.ts'
import { inOwnTerms } from '../own-terms.ts'
import type { Terminal } from '../terminal.ts'
import type { Range, TailedRecord, TopicReader } from './topic-reader.ts'

const SHAPE_INTERVAL_MS = 5000

/** Reads on for ever from where `read` ended. With `isWholeTopic`, partitions that are added are read too. */
export async function* followTopic(
  reader: TopicReader,
  read: readonly Range[],
  isWholeTopic: boolean,
  terminal: Terminal,
): AsyncGenerator<Iterable<TailedRecord>> {
  const ranges = read.map(({ partition, end }) => ({ partition, offset: end, end: Number.POSITIVE_INFINITY }))
  let knownId: string | null = null
  let nextShapeAtMs = 0
  let isFailing = false
  for (;;) {
    try {
      if (performance.now() >= nextShapeAtMs) {
        const { topicId, partitionCount } = await reader.shape()
        if (knownId !== null && topicId !== null && topicId !== knownId) {
          terminal.warn('The topic was deleted and created again. Reading the new one from its start.')
          if (isWholeTopic) ranges.length = 0
          else ranges[0].offset = 0
        }
        while (isWholeTopic && ranges.length < partitionCount) {
          ranges.push({ partition: ranges.length, offset: 0, end: Number.POSITIVE_INFINITY })
        }
        knownId = topicId ?? knownId
        nextShapeAtMs = performance.now() + SHAPE_INTERVAL_MS
      }
      yield await reader.round(ranges)
      if (isFailing) terminal.note('Reading again.')
      isFailing = false
    } catch (error) {
      if (!(error instanceof ProducerError && error.retriable)) throw error
      if (!isFailing) terminal.note(`Still trying. ${inOwnTerms(error.message)}`)
      isFailing = true
    }
  }
}
