import fc from 'fast-check'
import * as assert from 'uvu/assert'
import { ByteReader } from '../../lib/testing/wire/bytes.ts'
import { MESSAGES } from '../../lib/testing/wire/messages.ts'
import { arbitraryMessage, type Definition, encodeMessage, loadDefinitions, within } from '../support/definitions.ts'
import { needs } from '../support/kafka/index.ts'

const test = needs('java')
let definition: (name: string) => Definition

test.before(async () => {
  definition = await loadDefinitions()
})

for (const [name, message] of Object.entries(MESSAGES)) {
  test(`the embedded cluster lays ${name} out as Kafka's definition does, at every version`, () => {
    for (const [side, layout] of [
      ['Request', message.request],
      ['Response', message.response],
    ] as const) {
      const kafka = definition(name + side)
      assert.is(message.key, kafka.apiKey)
      for (let version = message.versions[0]; version <= message.versions[1]; version++) {
        if (!within(kafka.validVersions, version)) continue
        const property = fc.property(arbitraryMessage(kafka, version), (value) => {
          // The cluster never sends a null where an empty value will do.
          if (name + side === 'CreateTopicsResponse') for (const topic of value.Topics) topic.Configs ??= []
          if (name + side === 'FetchResponse') {
            for (const { Partitions } of value.Responses)
              for (const partition of Partitions) partition.Records ??= Buffer.alloc(0)
          }
          const from = new ByteReader(encodeMessage(kafka, version, value, true))
          layout.read(from, { version, flexible: version >= message.flexibleFrom })
          assert.is(from.remaining, 0, `${name}${side} v${version}`)
        })
        fc.assert(property, { seed: 1, numRuns: 10, endOnFailure: true })
      }
    }
  })
}

test.run()
