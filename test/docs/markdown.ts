// Reads as much of Markdown as the tests of the manual need.
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'

const withoutCode = (text: string): string => text.replace(/^```[\s\S]*?^```/gm, '')
const proseOf = (root: string, page: string): string => withoutCode(readFileSync(join(root, page), 'utf8'))

/** The pages of a checkout or of an installed package, as paths from its root. */
export function pagesIn(root: string): string[] {
  const paths = [...readdirSync(root), ...readdirSync(join(root, 'docs')).map((name) => `docs/${name}`)]
  return paths.filter((path) => path.endsWith('.md'))
}

function anchorsOf(root: string, page: string): string[] {
  const headings = [...proseOf(root, page).matchAll(/^#+ (.*)$/gm)]
  return headings.map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )
}

/** Each link, other than to the web, whose file or heading is not under `root`. */
export function deadLinksIn(root: string): string[] {
  return pagesIn(root).flatMap((page) =>
    [...proseOf(root, page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([, path, anchor]) => {
      const target = path === '' ? page : join(dirname(page), path)
      if (!existsSync(join(root, target))) return [`${page} links to ${target}`]
      return anchor && !anchorsOf(root, target).includes(anchor) ? [`${page} links to ${target}#${anchor}`] : []
    }),
  )
}

export function tableCellsOf(root: string, page: string): string[] {
  const rows = proseOf(root, page).match(/^\|.*/gm) ?? []
  return rows.flatMap((row) => row.split(/(?<!\\)\|/)).map((cell) => cell.trim())
}

/** A sentence may begin with code or a name such as zstd, so any stop before a space ends one, except in "U.S.". */
export function sentenceCount(text: string): number {
  return text.replace(/`[^`]*`/g, 'code').split(/(?<!\.\w)[.?!][)"*]* +(?=\S)/).length
}
