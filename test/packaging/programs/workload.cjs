// Sends what the PLAN variable asks for, and prints what became of it. Nothing here ends the process: it has to stay
// alive while records are pending, and to end once they are not.
module.exports = async function runWorkload({ Producer, optionsFromProperties }) {
  const { options, topic, codecs, count } = JSON.parse(process.env.PLAN)
  const report = { compressed: [], workerReplies: 0 }
  process.on('worker', (worker) => worker.on('message', () => report.workerReplies++).unref())

  for (const codec of codecs) {
    const producer = new Producer({ ...options, ...optionsFromProperties(`compression.type=${codec}`) })
    await producer.ping({ topics: [topic] })
    for (let index = 0; index < count; index++) {
      const record = { topic, key: codec, value: `${index} ${'é€😀 water '.repeat(10)}`, headers: { codec } }
      if (!producer.write(record)) await producer.drained(topic)
    }
    await producer.flush()
    if (producer.stats().topics[topic].compressionRatio > 2) report.compressed.push(codec)
    await producer.close()
  }

  // These options make the constructor load the parts of the package that the plan may not have needed.
  const sasl = { mechanism: 'scram-sha-256', username: 'unused', password: 'unused' }
  await new Producer({ brokers: options.brokers, tls: {}, sasl, transactionalId: 'unused' }).close()

  const neverClosed = new Producer(options)
  const { offset } = await neverClosed.send({ topic, key: 'last', value: new Uint8Array([0, 255]) })
  console.log(JSON.stringify({ ...report, lastOffset: Number(offset) }))
}
