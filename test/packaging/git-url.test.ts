import { cpSync, existsSync } from 'node:fs'
import { basename, join } from 'node:path'
import { pathToFileURL } from 'node:url'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { scratchFolder } from '../support/kafka/index.ts'
import { Project, ROOT } from './project.ts'
import { assertProducesToEmbedded } from './workload.ts'

const AUTO_CRLF = { GIT_CONFIG_COUNT: '1', GIT_CONFIG_KEY_0: 'core.autocrlf', GIT_CONFIG_VALUE_0: 'true' }
const NOT_COPIED = ['.git', '.cache', 'node_modules', 'dist']

test("installed from a git URL, with Git for Windows' line ends, it builds itself and produces", async () => {
  // A repository of the files as they are now, so that uncommitted work is tested too.
  const { path } = scratchFolder()
  cpSync(ROOT, path, { recursive: true, filter: (source) => !NOT_COPIED.includes(basename(source)) })
  const project = new Project()
  const git = ['git', '-C', path, '-c', 'user.name=test', '-c', 'user.email=test@localhost']
  for (const command of ['init -q', 'add .', 'commit -q --no-verify --no-gpg-sign -m test']) {
    await project.run([...git, ...command.split(' ')])
  }

  await project.run(['npm', 'install', '--prefer-offline', `git+${pathToFileURL(path)}`], AUTO_CRLF)

  await assertProducesToEmbedded(project, [process.execPath, 'produce.mjs'])
  for (const file of ['.bin/millrace', 'millrace/dist/index.cjs', 'millrace/dist/types/lib/index.d.ts']) {
    assert.ok(existsSync(join(project.path, 'node_modules', file)), `${file} is missing`)
  }
})

test.run()
