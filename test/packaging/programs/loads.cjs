// Sends one record with the options in PLAN. Prints the package's files that the import, the constructor and the send
// each loaded, and Node's modules that were loaded by the end.
const { Session } = require('node:inspector')

const { format, options } = JSON.parse(process.env.PLAN)
const files = []
const session = new Session()
session.connect()
session.on('Debugger.scriptParsed', ({ params }) =>
  files.push(...(params.url.match(/(?<=\/millrace\/dist\/).*/) ?? [])),
)
session.post('Debugger.enable')
const takeFiles = () => [...new Set(files.splice(0))].sort()

async function main() {
  const before = process.moduleLoadList.length
  const { Producer } = format === 'ESM' ? await import('millrace') : require('millrace')
  const byImport = takeFiles()
  const producer = new Producer(options)
  const byConstructor = takeFiles()
  const record = { topic: 'events', key: 'k', value: 'water '.repeat(100) }
  await (options.transactionalId ? producer.transaction((open) => open.send(record)) : producer.send(record))
  await producer.close()
  const builtins = process.moduleLoadList.slice(before).map((entry) => entry.replace('NativeModule ', ''))
  console.log(JSON.stringify({ byImport, byConstructor, bySend: takeFiles(), builtins }))
}

main()
