import { Writable } from 'node:stream'
import { ProducerError } from '../errors.ts'
import type { AnyRecord, Intake } from './intake.ts'

/** The event loop gets a turn after this many records, even if the source never waits. */
const RECORDS_PER_TURN = 2048

/** A `Writable` over a private scope. It finishes when its records are stored, and is destroyed by the first failure. */
export function createRecordStream(parent: Intake): Writable {
  const intake = parent.makePrivate({
    stopped: (error) => parent.hub.engine.host.defer(() => stream.destroy(error)),
  })
  /** A record that fails from now on has nobody to tell but `close`. */
  const abandon = (): void => intake.end(new ProducerError('ABORTED', 'The stream was destroyed.'))
  let written = 0
  const stream = new Writable({
    objectMode: true,
    write(record: AnyRecord, _encoding, done): void {
      let hasRoom: boolean
      try {
        hasRoom = intake.write(record)
      } catch (error) {
        // This refusal says nothing of the records before it.
        if (error === intake.stoppedBy) abandon()
        done(intake.stoppedBy ?? (error as Error))
        return
      }
      if (!hasRoom) intake.drained(record.topic).then(() => done())
      else if (++written % RECORDS_PER_TURN === 0) intake.nextTurn().then(() => done())
      else done()
    },
    final(done): void {
      intake.flush(undefined).then(
        () => done(),
        (error) => done(intake.stoppedBy ?? error),
      )
    },
    destroy(error, done): void {
      if (intake.stoppedBy === null) abandon()
      done(error)
    },
  })
  return stream
}
