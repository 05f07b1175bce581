import { accessSync, constants, existsSync, statSync } from 'node:fs'
import { dirname } from 'node:path'
import { parse } from 'csv-parse/sync'
import { messageOf } from '../../api/errors.ts'
import { CommandError, EXIT, usageError } from '../exit.ts'
import type { Flags } from '../flags.ts'
import { Columns } from '../input/columns.ts'
import { FORMATS, formatByName, type InputOptions, isTable } from '../input/index.ts'
import { STANDARD_INPUT } from '../input/source.ts'
import { quoted } from '../units.ts'
import type { Plan } from './feed.ts'

export const INPUT_FLAGS = {
  format: {
    value: 'NAME',
    help: "lines, jsonl, json, csv, tsv, or records from tail --json. Default: by the file's name and start",
  },
  whole: { help: 'Each file, or standard input, is one record, byte for byte' },
  'by-line': { short: 'l', help: 'Each line is a record, whatever the input looks like' },
  'on-bad-line': { value: 'stop|skip', help: 'What to do at a line that cannot be read. Default: stop' },
  'key-field': { value: 'PATH', help: 'The key is this column, or this JSON field, such as user.id' },
  'key-delimiter': { short: 'K', value: 'TEXT', help: 'The key is what comes before this in each line' },
  key: { short: 'k', value: 'TEXT', help: 'The key of records that have no other' },
  'null-empty': { short: 'Z', help: 'Send an empty key or value as null. With -K, that makes tombstones' },
  delimiter: { short: 'D', value: 'TEXT', help: "What ends a record, such as '\\0'. Default: a line end" },
  count: { short: 'c', value: 'N', help: 'Stop after N records' },
  'from-line': { value: 'N', help: 'Start at this line of the first file, to resume' },
  encoding: { value: 'NAME', help: 'Such as windows-1252. Default: UTF-8, or UTF-16 if it looks so' },
  raw: { help: 'Take the bytes as they are: no gunzip, decoding or trimming' },
  separator: { value: 'TEXT', help: 'What divides cells. Default: found from the first lines' },
  'header-line': { value: 'N', help: 'The line that names the columns. Default: found likewise' },
  columns: { value: 'A,B,…', help: 'Their names, for a table that has no header' },
  'skip-header': { help: 'The table has a header, and --columns replaces its names' },
  multiline: { help: 'A quoted cell may hold lines that look like rows' },
  'no-quotes': { help: 'A double quote in a cell is a character like any other' },
} as const

type InputFlags = Pick<Flags<keyof typeof INPUT_FLAGS>, keyof Flags>

const TABLE_FLAGS = ['separator', 'header-line', 'columns', 'skip-header', 'multiline', 'no-quotes'] as const
const LINE_FLAGS = ['key-delimiter', 'delimiter', 'raw'] as const
const NOT_WITH_WHOLE = [
  ...TABLE_FLAGS,
  'key-delimiter',
  'delimiter',
  'format',
  'encoding',
  'by-line',
  'from-line',
] as const

/** Checks the flags about the input, and that every file can be read, before anything is sent. */
export function readPlan(flags: InputFlags, followed?: string): Plan {
  flags.exclusive('key-field', 'key-delimiter')
  flags.exclusive('raw', 'encoding')
  for (const name of NOT_WITH_WHOLE) flags.exclusive('whole', name)
  if (flags.has('skip-header') && !flags.has('columns')) throw usageError('--skip-header needs --columns.')
  const paths = followed !== undefined ? [followed] : flags.operands.length > 0 ? flags.operands : [STANDARD_INPUT]
  if (paths.indexOf(STANDARD_INPUT) !== paths.lastIndexOf(STANDARD_INPUT)) {
    throw usageError('Standard input can be read only once.')
  }
  const inputs = paths.map((path) => ({ path, options: readOptions(flags, path) }))
  if (followed !== undefined) checkFollowed(followed, inputs[0].options)
  else for (const path of paths) if (path !== STANDARD_INPUT) checkFile(path)
  return {
    inputs,
    fromLine: flags.integer('from-line', 1, 1),
    maxRecords: flags.integer('count', Number.POSITIVE_INFINITY, 1),
    key: flags.text('key') ?? null,
    skipsBadLines: flags.oneOf('on-bad-line', ['stop', 'skip']) === 'skip',
  }
}

/** It may be missing just now, in the middle of a rotation. */
function checkFollowed(path: string, { format }: InputOptions): void {
  if (format !== 'lines' && format !== 'jsonl' && format !== 'records') {
    throw usageError(
      `--follow reads a record on each line, and not the format ${format}. Give --format lines or jsonl.`,
    )
  }
  const stats = statSync(path, { throwIfNoEntry: false })
  if (path === STANDARD_INPUT || stats?.isFile() === false)
    throw usageError('--follow needs a regular file. Leave it out for a pipe.')
  if (stats !== undefined || !existsSync(dirname(path))) checkFile(path)
}

/** A flag decides. Otherwise the file's name and the other flags do, and JSON may still turn out not to be lines. */
function chooseFormat(flags: InputFlags, path: string): Pick<InputOptions, 'format' | 'expected' | 'warnsIfNotLines'> {
  const stated = flags.has('whole') ? 'whole' : flags.oneOf('format', FORMATS)
  if (stated !== undefined) return { format: stated, expected: undefined, warnsIfNotLines: stated === 'jsonl' }
  const named = formatByName(path)
  const implied = TABLE_FLAGS.some((name) => flags.has(name)) ? 'csv' : flags.has('key-field') ? 'jsonl' : 'lines'
  const format = named === 'json' ? 'jsonl' : (named ?? implied)
  const warnsIfNotLines = !flags.has('by-line') && !flags.has('delimiter')
  const mayBeDocument = warnsIfNotLines && !LINE_FLAGS.some((name) => flags.has(name)) && named !== 'jsonl'
  const expected = named === 'json' ? 'json-file' : format === 'jsonl' ? 'json' : 'anything'
  return { format, expected: mayBeDocument ? expected : undefined, warnsIfNotLines }
}

function readOptions(flags: InputFlags, path: string): InputOptions {
  const keyField = flags.text('key-field')
  const chosen = chooseFormat(flags, path)
  const { format } = chosen
  const misfits = [
    ...(isTable(format) ? [] : TABLE_FLAGS),
    ...(format === 'lines' || format === 'jsonl' || format === 'whole' ? [] : LINE_FLAGS),
    ...(format === 'records' ? (['key-field'] as const) : []),
  ]
  const misfit = misfits.find((name) => flags.has(name))
  if (misfit) throw usageError(`--${misfit} does not apply to the format ${format}. Remove it, or give --format.`)
  if (format === 'lines' && keyField !== undefined)
    throw usageError('--key-field needs --format jsonl, json, csv or tsv.')
  const separator = flags.delimiter('separator')?.toString()
  if (/["\r\n]/.test(separator ?? '')) throw usageError('--separator cannot hold a double quote or a line end.')
  return {
    ...chosen,
    keyField,
    separator,
    delimiter: flags.delimiter('delimiter'),
    keyDelimiter: flags.delimiter('key-delimiter'),
    emptyIsNull: flags.has('null-empty'),
    isRaw: flags.has('raw') || format === 'whole',
    encoding: checkEncoding(flags.text('encoding')),
    headerLine: flags.integer('header-line', undefined, 1),
    columns: readColumns(flags.text('columns'), keyField),
    skipsHeader: flags.has('skip-header'),
    isMultiline: flags.has('multiline'),
    hasNoQuotes: flags.has('no-quotes'),
  }
}

function checkEncoding(label: string | undefined): string | undefined {
  try {
    return label === undefined ? undefined : new TextDecoder(label).encoding
  } catch {
    throw usageError(`There is no encoding ${quoted(label as string)}. Try utf-8, utf-16le, windows-1252 or shift_jis.`)
  }
}

function readColumns(text: string | undefined, keyField: string | undefined): string[] | undefined {
  if (text === undefined) return undefined
  try {
    const [names] = parse(text) as string[][]
    if (!names?.some((name) => name.trim() !== '')) throw new Error('It names no column.')
    new Columns(names, keyField)
    return names
  } catch (error) {
    throw usageError(`--columns will not do. ${messageOf(error).replace(/ Rename one.*/s, '')}`)
  }
}

function checkFile(path: string): void {
  try {
    accessSync(path, constants.R_OK)
    if (statSync(path).isDirectory()) throw new Error('it is a folder')
  } catch (error) {
    // Node's own message repeats the path and names the system call.
    const reason = messageOf(error).replace(/^E[A-Z]+: ([^,]+),.*/s, '$1')
    throw new CommandError(EXIT.badInput, `Cannot read ${path}: ${reason}. Nothing was sent.`)
  }
}
