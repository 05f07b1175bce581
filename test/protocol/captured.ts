import { readdirSync, readFileSync } from 'node:fs'

/** A real broker's reply, from its correlation id on. `scripts/capture-wire.ts` records them. */
export interface CapturedReply {
  /** What the request was meant to bring about. */
  about: string
  api: string
  version: number
  hex: string
}

const FOLDER = new URL('../../fixtures/wire/', import.meta.url)

/** Every captured reply, with the Kafka release that sent it. */
export const CAPTURED: (CapturedReply & { release: string })[] = readdirSync(FOLDER)
  .sort()
  .flatMap((file) => {
    const lines = readFileSync(new URL(file, FOLDER), 'utf8').trim().split('\n')
    return lines.map((line) => ({ ...JSON.parse(line), release: file.replace('.jsonl', '') }))
  })
