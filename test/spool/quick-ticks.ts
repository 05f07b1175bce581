// Imported before the spool, this makes each of its seconds of housekeeping last a millisecond.
import timers from 'node:timers'

const { setInterval } = timers
Object.assign(timers, { setInterval: (task: () => void, ms: number) => setInterval(task, ms / 1000) })
