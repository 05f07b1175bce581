import type { Throttled } from '../../../protocol/api/api.ts'
import { FETCH } from '../../../protocol/api/fetch.ts'
import { LIST_OFFSETS } from '../../../protocol/api/list-offsets.ts'
import { PRODUCE } from '../../../protocol/api/produce.ts'
import { isRetriable, NONE, OFFSET_OUT_OF_RANGE } from '../../../protocol/error-codes.ts'
import { readStoredHeaders } from '../../../protocol/record-batch.ts'
import { ProducerError } from '../../api/errors.ts'
import type { PartitionQueue } from '../accumulator/topic.ts'
import type { Connection } from '../cluster/connection.ts'
import { brokerError } from '../cluster/node.ts'
import type { LogSearch } from './log-search.ts'

const FETCH_BYTES = 1024 * 1024
/** Kafka 4.0 brought this version, and a high watermark that waits for `min.insync.replicas` (KIP-966). */
const FIRST_STRICT_PRODUCE_VERSION = 12

/** Hears that a read is over. `shouldWait` asks for a backoff before the next. */
export type ReadDone = (shouldWait: boolean, fault: ProducerError | null) => void

/** Sends the search's next request to the partition's leader, and gives it the answer. */
export function readLog(connection: Connection, queue: PartitionQueue, search: LogSearch, done: ReadDone): void {
  const { partition } = queue
  const { name } = queue.topic
  const read = search.next()
  const version = connection.versionOf('offset' in read ? FETCH : LIST_OFFSETS)
  if (version === null) {
    search.giveUp()
    done(false, null)
    return
  }

  /** `use` takes an answer without an error, and returns whether it brought anything. */
  function take<Part extends { partition: number; errorCode: number }>(
    response: (Throttled & { topics: { name: string; partitions: Part[] }[] }) | ProducerError,
    use: (part: Part) => boolean,
  ): void {
    search.isReading = false
    if (response instanceof ProducerError) {
      search.takeNothing()
      done(true, response)
      return
    }
    const part = response.topics.find((topic) => topic.name === name)?.partitions[0]
    if (part?.partition !== partition) {
      // A reader over its quota gets an empty answer, and the connection waits as long as it is told to.
      if (response.throttleTimeMs === 0) search.takeNothing()
      done(true, null)
    } else if (part.errorCode === NONE) done(!use(part), null)
    else if (part.errorCode === OFFSET_OUT_OF_RANGE && 'offset' in read) {
      search.takeOutOfRange()
      done(false, null)
    } else {
      if (!isRetriable(part.errorCode)) search.giveUp()
      const what = `to read partition ${partition} of topic ${name}`
      done(search.notFound === null, brokerError(connection.node.label, what, part.errorCode))
    }
  }

  search.isReading = true
  search.showsOnlyReplicated = (connection.versionOf(PRODUCE) ?? 0) >= FIRST_STRICT_PRODUCE_VERSION
  if ('offset' in read) {
    const topics = [{ name, partitions: [{ partition, offset: read.offset, maxBytes: FETCH_BYTES }] }]
    const request = { maxWaitMs: 0, minBytes: 0, maxBytes: FETCH_BYTES, readCommitted: false, topics }
    connection.send(FETCH, version, request, (response) =>
      take(response, ({ records, highWatermark }) =>
        search.takeHeaders(readStoredHeaders(records), records.length, highWatermark),
      ),
    )
  } else {
    const topics = [{ name, partitions: [{ partition, timestamp: read.end }] }]
    connection.send(LIST_OFFSETS, version, { readCommitted: false, topics }, (response) =>
      take(response, ({ offset }) => {
        if (offset < 0n) search.giveUp()
        else search.takeEnd(offset)
        return true
      }),
    )
  }
}
