// The certificates and stores that a company might hand out, made by the tools that companies use.
import { readFileSync, realpathSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { program } from '../kafka/index.ts'
import { runProgram } from '../kafka/processes.ts'

export const STORE_PASSWORD = 'store-secret'
export const KEY_PASSWORD = 'key-secret'

/** `root` signs `issuing`, which signs `broker`. `clients` signs `client`, and also `rogue`, which poses as a broker. */
export async function makeStores(folder: string): Promise<void> {
  const run = (path: string, line: string) => runProgram(path, line.split(' '), { cwd: folder })
  const openssl = (line: string) => run(program('openssl'), line)
  const keytool = (line: string, flags = '') =>
    run(join(dirname(realpathSync(program('java'))), 'keytool'), `-J-XX:TieredStopAtLevel=1 ${flags}${line} -noprompt`)
  const read = (...files: string[]) => files.map((file) => readFileSync(join(folder, file), 'utf8')).join('')
  const leaf = '-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:localhost'
  const issue = (name: string, by?: string, more?: string) =>
    openssl(
      [`req -x509 -newkey rsa:2048 -nodes -keyout ${name}.key -out ${name}.pem -subj /CN=${name}`]
        .concat(by ? `-CA ${by}.pem -CAkey ${by}.key` : [], more ?? [])
        .join(' '),
    )
  await Promise.all([issue('root'), issue('clients')])
  await Promise.all([issue('issuing', 'root'), issue('client', 'clients', leaf), issue('rogue', 'clients', leaf)])
  await issue('broker', 'issuing', leaf)
  writeFileSync(join(folder, 'broker-store.pem'), read('broker.key', 'broker.pem', 'issuing.pem'))
  writeFileSync(join(folder, 'rogue-store.pem'), read('rogue.key', 'rogue.pem'))
  writeFileSync(join(folder, 'secrets.properties'), `password=${STORE_PASSWORD}\n`)

  const exported = `pkcs12 -export -in client.pem -inkey client.key -certfile clients.pem -name client -passout pass:${STORE_PASSWORD}`
  await openssl(`${exported} -out openssl.p12`)
  await openssl(`${exported} -out openssl-old.p12 -legacy`)
  await openssl(`${exported} -out strimzi.p12 -keypbe aes-128-cbc -certpbe aes-128-cbc`)
  await openssl(`pkcs12 -export -nokeys -in root.pem -out unmarked.p12 -passout pass:${STORE_PASSWORD}`)
  const old = '-J-Dkeystore.pkcs12.legacy '
  const trust = (name: string, store: string, flags?: string) =>
    keytool(`-importcert -alias ${name} -file ${name}.pem -keystore ${store} -storepass ${STORE_PASSWORD}`, flags)
  const convert = (store: string, flags?: string) =>
    keytool(
      `-importkeystore -srckeystore openssl.p12 -srcstorepass ${STORE_PASSWORD} -srcalias client -deststorepass ${STORE_PASSWORD} -destkeystore ${store}`,
      flags,
    )
  await Promise.all([
    trust('root', 'root.p12'),
    trust('root', 'root-old.p12', old),
    trust('root', 'root.jks -storetype jks'),
  ])
  await Promise.all([
    trust('issuing', 'issuing.p12'),
    trust('broker', 'broker.jks -storetype jks'),
    trust('clients', 'clients.p12'),
  ])
  await Promise.all([convert('keytool.p12'), convert(`client.jks -deststoretype jks -destkeypass ${KEY_PASSWORD}`)])
}
