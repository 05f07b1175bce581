import { accessSync, constants, existsSync, statSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { messageOf, ProducerError } from '../../api/errors.ts'
import { formatAddress } from '../../config/addresses.ts'
import { defineCommand } from '../command.ts'
import { DOCTOR_ADVICE, toAccess } from '../connect.ts'
import { CommandError, EXIT, type ExitCode, usageError } from '../exit.ts'
import { inOwnTerms } from '../own-terms.ts'
import { CONNECTION_FLAGS, MAX_TIMEOUT_MS, readSettings } from '../settings.ts'

export const conformance = defineCommand({
  summary: 'Check that a broker treats producers as Apache Kafka does',
  usage: '-b BROKERS [FLAGS]',
  flags: {
    ...CONNECTION_FLAGS,
    only: { value: 'NAME,…', repeats: true, help: 'Run these checks or groups' },
    list: { help: 'Name the checks, and run none' },
    junit: { value: 'FILE', help: 'Write JUnit XML there too' },
    verbose: { short: 'v', help: 'Show expected and actual for checks that pass too' },
    'timeout-ms': { value: 'N', help: 'For each check. Default: 30000' },
  },
  examples: [
    'millrace conformance -b localhost:9092 --junit conformance.xml',
    'millrace conformance -b localhost:9092 --only sequences,validation.crc -v',
  ],

  async run(flags, terminal, io) {
    // Loaded here, so that the other commands start sooner.
    const { formatResult, formatSummary, listChecks, runConformance, toJUnitXml } = await import(
      '../../testing/index.ts'
    )
    const only = flags.has('only') ? flags.all('only').flatMap((names) => names.trim().split(/\s*,\s*/)) : undefined
    const checks = listChecks(only)
    if (flags.has('list')) {
      for (const { name, rule } of checks) terminal.print(`${name}: ${rule}`)
      terminal.printJson({ checks })
      return EXIT.ok
    }

    const { seeds, ...security } = toAccess(readSettings(flags, terminal, io))
    const timeoutMs = flags.integer('timeout-ms', undefined, 1, MAX_TIMEOUT_MS)
    const junitPath = flags.text('junit')
    if (junitPath !== undefined) checkWritable(junitPath)
    let doneCount = 0
    const running = runConformance({
      ...security,
      brokers: seeds.map(formatAddress),
      only,
      timeoutMs,
      signal: io.interrupted,
      onResult(result) {
        doneCount++
        const text = formatResult(result, { verbose: flags.has('verbose') })
        if (terminal.style === 'none' && result.status === 'fail') terminal.error(text)
        else terminal.print(text)
      },
    })
    const progress = (): string => `${doneCount} of ${checks.length} done. ${checks[doneCount]?.name ?? ''}`
    const report = await terminal.withProgress(progress, running).catch((error) => {
      if (error instanceof ProducerError) throw error
      throw new CommandError(EXIT.unavailable, `${inOwnTerms(messageOf(error))}\n${DOCTOR_ADVICE}`)
    })

    let exitCode: ExitCode = doneCount < checks.length ? EXIT.interrupted : EXIT.ok
    if (report.failed > 0) exitCode = EXIT.failed
    if (doneCount < checks.length) terminal.error(`Interrupted after ${doneCount} of ${checks.length} checks.`)
    terminal.print(`\n${formatSummary(report)}`)
    if (junitPath !== undefined) writeReport(junitPath, toJUnitXml(report))
    terminal.printJson({ ...report, exitCode })
    return exitCode
  },
})

/** Before the run, whose result would otherwise be lost. */
function checkWritable(path: string): void {
  try {
    if (path === '' || statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw new Error('it is not a file')
    accessSync(existsSync(path) ? path : dirname(path), constants.W_OK)
  } catch (error) {
    throw usageError(`Cannot write ${path}: ${messageOf(error)}`)
  }
}

function writeReport(path: string, xml: string): void {
  try {
    writeFileSync(path, xml)
  } catch (error) {
    throw new CommandError(EXIT.failed, `Cannot write ${path}: ${messageOf(error)}`)
  }
}
