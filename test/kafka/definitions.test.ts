import { deepStrictEqual } from 'node:assert'
import fc from 'fast-check'
import * as assert from 'uvu/assert'
import { decodeResponse, encodeRequest } from '../../protocol/frame.ts'
import { APIS, versionsOf } from '../protocol/apis.ts'
import { MEANINGS } from '../protocol/meanings.ts'
import { arbitraryMessage, type Definition, encodeMessage, loadDefinitions, within } from '../support/definitions.ts'
import { needs } from '../support/kafka/index.ts'

const test = needs('java')
const RUNS = { seed: 1, numRuns: 40, endOnFailure: true }
let definition: (name: string) => Definition

test.before(async () => {
  definition = await loadDefinitions()
})

for (const [name, api] of Object.entries(APIS)) {
  const meaning = MEANINGS[name]

  test(`${name} requests of every version are the bytes that Kafka's definition gives`, () => {
    const [header, body] = [definition('RequestHeader'), definition(`${name}Request`)]
    for (const version of versionsOf(api)) {
      assert.ok(within(body.validVersions, version), `Kafka has v${version}`)
      const headerVersion = within(body.flexibleVersions, version) ? 2 : 1
      const messages = [arbitraryMessage(header, headerVersion), arbitraryMessage(body, version)] as const
      const property = fc.property(...messages, (head, wire) => {
        const request = meaning.request(wire, version)
        const expected = Buffer.concat([
          encodeMessage(header, headerVersion, { ...head, RequestApiKey: body.apiKey, RequestApiVersion: version }),
          encodeMessage(body, version, wire),
        ])

        const frame = Buffer.concat(encodeRequest(api, version, head.CorrelationId, head.ClientId, request))

        assert.is(frame.readInt32BE(), expected.length, `the length of v${version}`)
        assert.is(frame.toString('hex', 4), expected.toString('hex'), `the bytes of v${version}`)
      })
      fc.assert(property, RUNS)
    }
  })

  test(`${name} responses of every version are read as Kafka's definition has them, past unknown tags`, () => {
    const [header, body] = [definition('ResponseHeader'), definition(`${name}Response`)]
    for (const version of versionsOf(api)) {
      const headerVersion = within(body.flexibleVersions, version) && name !== 'ApiVersions' ? 1 : 0
      const property = fc.property(arbitraryMessage(body, version), fc.boolean(), (wire, unknownTags) => {
        const expected = meaning.response(wire, version)
        const frame = Buffer.concat([
          encodeMessage(header, headerVersion, { CorrelationId: 7 }, unknownTags),
          encodeMessage(body, version, wire, unknownTags),
        ])

        deepStrictEqual({ version, ...decodeResponse(api, version, frame) }, { version, ...expected })
      })
      fc.assert(property, RUNS)
    }
  })
}

test.run()
