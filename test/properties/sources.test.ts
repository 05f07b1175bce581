import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { test } from 'uvu'
import * as assert from 'uvu/assert'
import { optionsFromEnv, optionsFromProperties } from '../../lib/index.ts'
import { thrownBy } from '../scopes/support.ts'
import { scratchFolder } from '../support/kafka/index.ts'

test("an object as node-rdkafka's users hold it gives the options of the same file", () => {
  const options = optionsFromProperties({
    'metadata.broker.list': ['a:9092', 'b:9092'],
    'enable.idempotence': true,
    'linger.ms': 5,
    'client.id': undefined,
    'security.protocol': 'sasl_plaintext',
    'sasl.mechanisms': 'PLAIN',
    'sasl.username': 'alice',
    'sasl.password': ' a\\n#é ',
    dr_cb: () => {},
  })

  assert.equal(
    { ...options },
    {
      brokers: 'a:9092,b:9092',
      idempotent: true,
      lingerMs: 5,
      sasl: { mechanism: 'plain', username: 'alice', password: ' a\\n#é ' },
    },
  )
  assert.match(JSON.stringify(options.unused), /dr_cb.*onBatches/)
})

test('a nested object, which may hold security, is refused', () => {
  assert.match(thrownBy(() => optionsFromProperties({ kafkaJS: { ssl: true } })).message, 'millrace/kafkajs')
})

test('the environment gives brokers and properties, and the file that it names wins', () => {
  const { path, remove } = scratchFolder()
  const MILLRACE_CONFIG = join(path, 'client.properties')
  const env = { KAFKA_BROKERS: 'a:9092', MILLRACE_X_CLIENT_ID: 'shop', MILLRACE_X_ACKS: '0', MILLRACE_CONFIG }
  try {
    assert.match(thrownBy(() => optionsFromEnv(env)).message, `Cannot read the properties in ${MILLRACE_CONFIG}`)
    writeFileSync(MILLRACE_CONFIG, 'acks=1\n')
    assert.equal({ ...optionsFromEnv(env) }, { brokers: 'a:9092', clientId: 'shop', acks: 1 })
  } finally {
    remove()
  }
})

test('a bad or missing variable is named', () => {
  assert.match(thrownBy(() => optionsFromEnv({ KAFKA_BROKERS: ' ' })).message, 'Set KAFKA_BROKERS')
  assert.match(thrownBy(() => optionsFromEnv({ MILLRACE_X_LINGER_MS: '5ms' })).message, '($MILLRACE_X_LINGER_MS)')
})

test.run()
