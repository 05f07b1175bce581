// The manual and the examples as a user has them, in node_modules.
import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { Project, ROOT } from '../packaging/project.ts'
import { deadLinksIn, pagesIn } from './markdown.ts'

const project = await new Project().installTarball()
const installed = join(project.path, 'node_modules/millrace')

test('the package has every page of the manual, and no link in them is dead', () => {
  assert.equal(pagesIn(installed), pagesIn(ROOT))
  assert.equal(deadLinksIn(installed), [])
})

test('the installed examples import no file that the package lacks', () => {
  const examples = join(installed, 'examples')
  const files = readdirSync(examples, { recursive: true, encoding: 'utf8' }).filter((file) => file.includes('.'))
  const imported = files.flatMap((file) =>
    Array.from(readFileSync(join(examples, file), 'utf8').matchAll(/from '(\.[^']*)'/g), ([, path]) =>
      join(dirname(file), path),
    ),
  )
  assert.ok(imported.length > 0)
  assert.equal(
    imported.filter((file) => !files.includes(file)),
    [],
  )
})

test('an installed example runs where it is', async () => {
  const example = join(installed, 'examples/timeouts.mjs')
  assert.match(await project.run([process.execPath, example]), 'DELIVERY_TIMEOUT, waiting for leader')
})

test.run()
