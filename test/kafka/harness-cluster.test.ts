import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import * as assert from 'uvu/assert'
import {
  kafkaAtLeast,
  needs,
  program,
  readWithJava,
  SECURE,
  scratchFolder,
  startKafka,
  until,
} from '../support/kafka/index.ts'

const test = needs('java', 'kcat', 'openssl')

function produce(brokers: string[], topic: string, input: string, ...settings: string[]): void {
  const flags = ['message.timeout.ms=60000', 'enable.idempotence=true', ...settings].flatMap((setting) => [
    '-X',
    setting,
  ])
  execFileSync(program('kcat'), ['-P', '-E', '-b', brokers.join(), '-t', topic, ...flags], { input, stdio: 'pipe' })
}

function isAlive(pid: number): boolean {
  const state = execFileSync('sh', ['-c', 'ps -o stat= -p "$1"; true', 'sh', String(pid)], { encoding: 'utf8' }).trim()
  return state !== '' && !state.startsWith('Z')
}

test('a cluster keeps its records while leaders are moved, killed and restarted', async () => {
  const kafka = await startKafka({ brokers: 3 })
  try {
    const topic = await kafka.createTopic()
    const leader = async () => (await kafka.partitions(topic))[0].leader
    produce(kafka.brokers, topic, 'first\n')
    if (kafkaAtLeast('2.4')) {
      await kafka.inSync(topic)
      const before = await leader()
      const target = await kafka.moveLeader(topic, 0)
      assert.is.not(target, before)
      await until('the move to show', async () => (await leader()) === target)
    }

    const victim = await leader()
    await kafka.kill(victim)
    await until('a new leader', async () => ![victim, -1].includes(await leader()))
    produce(kafka.brokers, topic, 'second\n')
    await kafka.restart(victim)
    await kafka.inSync(topic)

    assert.equal(
      (await readWithJava(kafka.directBrokers, topic)).map(({ value }) => String(value)),
      ['first', 'second'],
    )
  } finally {
    await kafka.stop()
  }
})

if (kafkaAtLeast('3.9')) {
  test('the secure set-up admits its users by every route and denies its topic', async () => {
    const kafka = await startKafka({ secure: true })
    const folder = scratchFolder()
    try {
      const file = (name: 'ca' | 'cert' | 'key') => {
        writeFileSync(join(folder.path, name), kafka.certificates[name])
        return join(folder.path, name)
      }
      const trust = `ssl.ca.location=${file('ca')}`
      const login = (mechanism: string, user: { username: string; password: string }) => [
        `sasl.mechanism=${mechanism}`,
        `sasl.username=${user.username}`,
        `sasl.password=${user.password}`,
      ]
      const routes = [
        ['SSL', trust, `ssl.certificate.location=${file('cert')}`, `ssl.key.location=${file('key')}`],
        ['SASL_PLAINTEXT', ...login('PLAIN', SECURE.user)],
        ['SASL_PLAINTEXT', ...login('SCRAM-SHA-256', SECURE.awkwardUser)],
        ['SASL_SSL', trust, ...login('SCRAM-SHA-512', SECURE.user)],
      ] as const
      const send = (topic: string, [listener, ...settings]: (typeof routes)[number]) =>
        produce(kafka.listener(listener), topic, 'x\n', `security.protocol=${listener}`, ...settings)
      const topic = await kafka.createTopic()

      for (const route of routes) send(topic, route)

      assert.is((await readWithJava(kafka.directBrokers, topic)).length, routes.length)
      assert.throws(() => send(SECURE.deniedTopic, routes[1]), /authorization failed/)
    } finally {
      folder.remove()
      await kafka.stop()
    }
  })
}

test('a paused server does not outlive a test process that is killed', async () => {
  const script = `
    import { Server } from ${JSON.stringify(new URL('../support/kafka/server.ts', import.meta.url).href)}
    const server = new Server(['sleep', '300'], '/dev/null')
    server.start()
    server.setPaused(true)
    process.stdout.write(String(server.pid))
    process.stdin.resume()`
  const owner = spawn(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script])
  const pid = Number((await once(owner.stdout, 'data'))[0])
  assert.ok(isAlive(pid))

  owner.kill('SIGKILL')

  await until('the server to die', () => !isAlive(pid), 30_000)
})

test.run()
