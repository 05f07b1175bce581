import { defineCommand } from '../command.ts'
import { Checklist, Finding } from '../doctor/checklist.ts'
import { examineCluster } from '../doctor/examine-cluster.ts'
import { EXIT } from '../exit.ts'
import { CONNECTION_FLAGS, MAX_TIMEOUT_MS, readSettings, readTopic } from '../settings.ts'
import { plural } from '../units.ts'

const DEFAULT_TIMEOUT_MS = 10_000

export const doctor = defineCommand({
  summary: 'Find out why a cluster cannot be reached, and what to change',
  usage: '-b BROKERS [-t TOPIC] [FLAGS]',
  flags: {
    ...CONNECTION_FLAGS,
    topic: { short: 't', value: 'TOPIC', help: "Check this topic's leaders too. Nothing is written or created" },
    'timeout-ms': { value: 'N', help: 'For each step. Default: 10000' },
  },
  examples: ['millrace doctor -b localhost:9092', 'millrace doctor -F client.properties -t orders'],

  async run(flags, terminal, io) {
    const settings = readSettings(flags, terminal, io)
    const topic = flags.has('topic') ? readTopic(flags) : undefined
    const timeoutMs = flags.integer('timeout-ms', settings.connectTimeoutMs ?? DEFAULT_TIMEOUT_MS, 1, MAX_TIMEOUT_MS)
    const list = new Checklist(terminal, timeoutMs, io.interrupted)
    try {
      await examineCluster(settings, topic, list)
    } catch (finding) {
      if (!(finding instanceof Finding)) throw finding
      const { step, message, remedy } = finding
      list.add(step, 'fail', message)
      terminal.print(`\n${remedy}`)
      if (terminal.style === 'none') terminal.error(`${list.steps.at(-1)?.subject}: ${step}: ${message}\n${remedy}`)
      terminal.printJson({ exitCode: EXIT.failed, steps: list.steps, remedy })
      return EXIT.failed
    }
    const warnings = list.steps.filter(({ status }) => status === 'warn').length
    terminal.print(`\nEvery broker can be reached${warnings > 0 ? `, with ${plural(warnings, 'warning')}` : ''}.`)
    terminal.printJson({ exitCode: EXIT.ok, steps: list.steps, remedy: null })
    return EXIT.ok
  },
})
