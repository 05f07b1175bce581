import { setImmediate as nextTurn } from 'node:timers/promises'
import type { Bytes } from '../../index.ts'
import type { Output } from '../io.ts'
import { printable, type Terminal, toJsonLine } from '../terminal.ts'
import type { Account, Destination } from './destination.ts'

const CHARS_PER_WAIT = 64 * 1024

/** For `--dry-run`: a line for each record, as `KEY<tab>VALUE` or as JSON. */
export function toScreen(output: Output, style: Terminal['style'], account: Account): Destination {
  const shown = (text: string | null): string => (text === null ? 'NULL' : output.isTTY ? printable(text) : text)
  let held = ''
  let sinceDrained = 0
  let written = Promise.resolve()
  function release(): void {
    const text = held
    held = ''
    if (text === '') return
    written = new Promise((resolve) => {
      output.write(text, (error) => {
        // The reader has left, as `head` does.
        if (error) account.halt.abort()
        resolve()
      })
    })
  }
  const drained = (): Promise<void> => {
    release()
    return written
  }
  return {
    put(position, keyBytes, valueBytes) {
      account.store(1, position)
      if (style === 'none') return true
      if (held === '') void nextTurn().then(release)
      const [key, value] = [textOf(keyBytes), textOf(valueBytes)]
      if (style === 'json') held += `${toJsonLine({ key, value })}\n`
      else held += `${key === null ? '' : `${shown(key)}\t`}${shown(value)}\n`
      sinceDrained += (key?.length ?? 0) + (value?.length ?? 0) + 1
      if (sinceDrained < CHARS_PER_WAIT) return true
      sinceDrained = 0
      return false
    },
    drained,
    finish: drained,
  }
}

function textOf(bytes: Bytes): string | null {
  return bytes instanceof Uint8Array ? Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString() : bytes
}
