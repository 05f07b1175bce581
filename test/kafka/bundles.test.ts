import * as assert from 'uvu/assert'
import { BUNDLERS } from '../packaging/bundlers.ts'
import { Project, projectWithTools } from '../packaging/project.ts'
import { assertProduces } from '../packaging/workload.ts'
import { needs, readWithJava, sharedKafka } from '../support/kafka/index.ts'

const test = needs('kafka', 'java')
let source: Project

test.before(async () => {
  source = (await projectWithTools()).project
})

for (const [name, bundle] of Object.entries(BUNDLERS)) {
  test(`${name} bundle, minified, produces on its own: with threads, and without WebAssembly`, async () => {
    const target = new Project()
    const file = await bundle(source, target)
    const { brokers, createTopic } = await sharedKafka()

    for (const flags of [[], ['--jitless']]) {
      const topic = await createTopic({ partitions: 1 })
      const plan = { options: { brokers, compressionThreads: 1 }, topic, read: () => readWithJava(brokers, topic) }
      const compressedOnThreads = await assertProduces(target, [process.execPath, ...flags, file], plan)
      assert.is(compressedOnThreads > 0, flags.length === 0)
    }
  })
}

test.run()
