import { transform } from 'esbuild'

/** A comment on lines of its own. What esbuild adds at the margin, to name each source file, is not indented. */
const COMMENT_LINES = /^(?: *\/\*\*(?:(?!\*\/)[\s\S])*\*\/| +\/\/.*)\n/gm
/** esbuild's name for a class that mentions itself, which would show in stack traces and `console.log`. */
const RENAMED_CLASS = /^var (\w+) = class _\1\b/gm

/** Drops the comments that esbuild leaves in classes and objects: editors read them from the declarations. */
export async function tidy(bundle) {
  const slim = bundle.replace(COMMENT_LINES, '')
  return restoreClassNames((await isSameProgram(bundle, slim)) ? slim : bundle)
}

/** The pattern is no parser, and would also match inside a template string. */
async function isSameProgram(...texts) {
  const [one, other] = await Promise.all(texts.map((text) => transform(text, { minifyWhitespace: true })))
  return one.code === other.code
}

function restoreClassNames(bundle) {
  const names = Array.from(bundle.matchAll(RENAMED_CLASS), ([, name]) => name)
  return names.length === 0 ? bundle : bundle.replace(new RegExp(`\\b_(${names.join('|')})\\b`, 'g'), '$1')
}
