// Kills the outbox relay and `millrace produce --follow` at random moments, while their sources grow and real Kafka goes
// up and down. Java's consumer then counts each row and line.
import { type ChildProcess, spawn } from 'node:child_process'
import { once } from 'node:events'
import { appendFileSync, mkdirSync, renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as delay } from 'node:timers/promises'
import type pg from 'pg'
import { ROOT } from '../../../scripts/build/files.mjs'
import { readWithJava, scratchFolder, startKafka, tether, until } from '../../support/kafka/index.ts'
import { startPostgres } from '../../support/postgres.ts'
import { type CampaignOptions, MAX_LIFE_MS, throughOutages } from './outages.ts'

/** About what a process takes to start and connect. */
const START_MS = 400

export interface Count {
  written: number
  lost: number
  repeated: number
  foreign: number
}

export function count(written: number, values: readonly string[]): Count {
  const known = values.filter((value) => /^\d+ end$/.test(value) && Number.parseInt(value, 10) < written)
  const distinct = new Set(known).size
  return { written, lost: written - distinct, repeated: known.length - distinct, foreign: values.length - known.length }
}

export async function runExactlyOnce(options: CampaignOptions) {
  const [kafka, postgres, folder] = [await startKafka(), await startPostgres(), scratchFolder()]
  const children = new Set<ChildProcess>()
  let isWriting = true
  try {
    const [rowTopic, lineTopic] = [
      await kafka.createTopic({ partitions: 3 }),
      await kafka.createTopic({ partitions: 3 }),
    ]
    const [log, dir] = [join(folder.path, 'logs', 'app.log'), join(folder.path, 'spool')]
    const env = { ...process.env, KAFKA_BROKERS: kafka.brokers.join(), DATABASE_URL: postgres.url }
    const follow = ['produce', '-t', lineTopic, '--follow', log, '--spool', dir, '-X', 'transactional.id=shipper']
    const start = (...args: string[]) => {
      const child = tether(spawn(process.execPath, args, { cwd: ROOT, env, stdio: 'ignore' }))
      children.add(child)
      return { child, exited: once(child, 'exit').then(() => children.delete(child)) }
    }
    const startBoth = () => [start('examples/outbox-relay.mjs'), start('dist/cli.js', ...follow)]
    const killAll = (running: ReturnType<typeof startBoth>, lifeMs: () => number) =>
      Promise.all(running.map(({ child, exited }) => delay(lifeMs()).then(() => child.kill('SIGKILL') && exited)))
    const written = { rows: 0, lines: 0, rotations: 0 }

    /** Two of these run at once, so that rows commit out of the order of their ids. */
    async function writeRows(client: pg.Client): Promise<void> {
      while (isWriting) {
        const payloads = Array.from({ length: 20 }, () => `${written.rows++} end`)
        await client.query('BEGIN')
        await client.query('INSERT INTO outbox (topic, payload) SELECT $1, unnest($2::text[])', [rowTopic, payloads])
        await delay(Math.random() * 200)
        await client.query('COMMIT')
      }
    }

    async function writeLines(): Promise<void> {
      while (isWriting) {
        const text = Array.from({ length: 20 }, () => `${written.lines++} end\n`).join('')
        const cut = Math.floor(Math.random() * text.length)
        appendFileSync(log, text.slice(0, cut))
        await delay(Math.random() * 100)
        appendFileSync(log, text.slice(cut))
        if (Math.random() < 0.05) renameSync(log, `${log}.${++written.rotations}`)
      }
    }

    mkdirSync(join(log, '..'))
    writeFileSync(log, `${written.lines++} end\n`)
    const db = await postgres.connect()
    const first = startBoth()
    await until('the table', () => db.query('TABLE outbox').catch(() => undefined))
    const linesStored = async () =>
      (await readWithJava(kafka.directBrokers, lineTopic, { readCommitted: true })).map(({ value }) => String(value))
    await until('the first line', async () => (await linesStored()).length > 0)
    const writers = Promise.all([
      writeRows(await postgres.connect()),
      writeRows(await postgres.connect()),
      writeLines(),
    ])
    await killAll(first, () => 0)
    const weather = await throughOutages(kafka, options, () =>
      killAll(startBoth(), () => START_MS + Math.random() * MAX_LIFE_MS),
    )
    isWriting = false
    await writers

    const last = startBoth()
    await until('the outbox to empty', async () => (await db.query('TABLE outbox')).rowCount === 0)
    await until('the last line', async () => (await linesStored()).includes(`${written.lines - 1} end`))
    await killAll(last, () => 1000)
    const rows = (await readWithJava(kafka.directBrokers, rowTopic, { readCommitted: true })).map(({ value }) =>
      String(value),
    )
    return {
      ...weather,
      rotations: written.rotations,
      rows: count(written.rows, rows),
      lines: count(written.lines, await linesStored()),
    }
  } finally {
    isWriting = false
    for (const child of children) child.kill('SIGKILL')
    await Promise.all([kafka.stop(), postgres.stop()])
    folder.remove()
  }
}
