import { unavailable } from '../sasl/mechanism.ts'

/** A login that has queued for this long has outlived its connection, unless `connectTimeoutMs` is very long. */
const MAX_WAIT_MS = 30_000

let lastTurn: Promise<unknown> = Promise.resolve()

/**
 * Runs `task` with these environment variables, which are the only way to name a keytab or a ticket cache to the
 * `kerberos` package. They belong to the whole process, so all logins take turns. That also keeps a silent KDC from
 * filling libuv's thread pool, which DNS and compression share.
 */
export function withVariables<Result>(variables: Record<string, string>, task: () => Promise<Result>): Promise<Result> {
  const queuedAtMs = performance.now()
  const turn = lastTurn.then(async () => {
    if (performance.now() - queuedAtMs > MAX_WAIT_MS) throw unavailable('Kerberos is still waiting for the KDC.')
    const before = Object.keys(variables).map((name) => [name, process.env[name]] as const)
    Object.assign(process.env, variables)
    try {
      return await task()
    } finally {
      for (const [name, value] of before) {
        if (value === undefined) delete process.env[name]
        else process.env[name] = value
      }
    }
  })
  lastTurn = turn.catch(() => {})
  return turn
}
