import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { PROJECT_DIR } from '../bundle.ts'
import { installed, run } from '../install.ts'

/** The release that the goals in rows.ts measure progress from. */
export const DEFAULT_RELEASE = 'dcffee5'

/** Builds Millrace as it was at a git ref, with the tools that it pinned then. Gives the package's folder. */
export async function buildRelease(ref: string): Promise<string> {
  const git = (...args: string[]): Promise<string> => run(['git', ...args], { cwd: PROJECT_DIR })
  const found = await git('rev-parse', '--verify', '--end-of-options', `${ref}^{commit}`).catch(() => {
    throw new Error(`this clone has no commit '${ref}': fetch it, or name another with --release`)
  })
  const commit = found.trim()
  return installed('release', [commit], async (cwd) => {
    await git('archive', '--output', join(cwd, 'source.tar'), commit)
    await run(['tar', '-xf', 'source.tar'], { cwd })
    await run(['npm', 'run', 'build'], { cwd })
    for (const name of ['source.tar', 'node_modules']) rmSync(join(cwd, name), { recursive: true, force: true })
  })
}
