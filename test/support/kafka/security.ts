import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { callJava } from './java.ts'
import { runProgram } from './processes.ts'
import { program } from './programs.ts'

/** The listeners that a secure cluster adds. Only `SSL` demands a client certificate. */
export const SECURE_LISTENERS = ['SSL', 'SASL_PLAINTEXT', 'SASL_SSL'] as const

/** PEM text. The broker's certificate is for 127.0.0.1 and localhost; `cert` and `key` are a client's. */
export interface Certificates {
  ca: string
  cert: string
  key: string
  brokerCert: string
  brokerKey: string
}

/** The accounts, ACL and quota of a secure cluster. */
export const SECURE = {
  /** For PLAIN and both SCRAM mechanisms. */
  user: { username: 'alice', password: 'alice-secret' },
  /** For both SCRAM mechanisms: a name that needs escaping and a password that must not be escaped. */
  awkwardUser: { username: 'a,b=c', password: 'p=,é' },
  /** Exists, and is denied to everyone but on the plain listener. */
  deniedTopic: 'denied',
  /** May produce 10,000 bytes a second. */
  throttledClientId: 'slow',
  /** `connections.max.reauth.ms`, unless `properties` sets it. */
  sessionLifetimeMs: 3000,
} as const

/** Makes a new authority and two certificates in `folder`. */
export async function makeCertificates(folder: string): Promise<Certificates> {
  const issue = (name: string, ...more: string[]) => {
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'.split(' ')
    const files = ['-keyout', `${name}.key`, '-out', `${name}.pem`, '-subj', `/CN=${name}`]
    return runProgram(program('openssl'), [...request, ...files, ...more], { cwd: folder })
  }
  await issue('ca')
  for (const name of ['broker', 'client']) {
    const names = ['-addext', 'subjectAltName=IP:127.0.0.1,DNS:localhost']
    await issue(name, '-CA', 'ca.pem', '-CAkey', 'ca.key', '-addext', 'basicConstraints=CA:FALSE', ...names)
  }
  const files = ['ca.pem', 'client.pem', 'client.key', 'broker.pem', 'broker.key']
  const [ca, cert, key, brokerCert, brokerKey] = files.map((file) => readFileSync(join(folder, file), 'utf8'))
  writeFileSync(join(folder, 'keystore.pem'), brokerKey + brokerCert)
  return { ca, cert, key, brokerCert, brokerKey }
}

/** The broker settings for certificates made in `folder`. */
export function securityProperties(folder: string): Record<string, string | number> {
  const logins = {
    plain: `plain.PlainLoginModule required user_${SECURE.user.username}="${SECURE.user.password}";`,
    'scram-sha-256': 'scram.ScramLoginModule required;',
    'scram-sha-512': 'scram.ScramLoginModule required;',
    oauthbearer: 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";',
  }
  const jaas = ['sasl_plaintext', 'sasl_ssl'].flatMap((listener) =>
    Object.entries(logins).map(([mechanism, login]) => [
      `listener.name.${listener}.${mechanism}.sasl.jaas.config`,
      `org.apache.kafka.common.security.${login}`,
    ]),
  )
  return {
    'ssl.keystore.type': 'PEM',
    'ssl.keystore.location': join(folder, 'keystore.pem'),
    'ssl.truststore.type': 'PEM',
    'ssl.truststore.location': join(folder, 'ca.pem'),
    'ssl.client.auth': 'required',
    'sasl.enabled.mechanisms': Object.keys(logins).join().toUpperCase(),
    'connections.max.reauth.ms': SECURE.sessionLifetimeMs,
    'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
    'allow.everyone.if.no.acl.found': 'true',
    'super.users': 'User:ANONYMOUS',
    ...Object.fromEntries(jaas),
  }
}

/** Adds the SCRAM users, the ACL and the quota of `SECURE` to a running cluster. */
export async function addAccounts(brokers: string[]): Promise<void> {
  const users = [SECURE.user, SECURE.awkwardUser].flatMap(({ username, password }) => [username, password])
  await callJava(['secure', brokers.join(), SECURE.deniedTopic, SECURE.throttledClientId, ...users])
}

/** Grants rights such as `TOPIC orders WRITE` on a secure cluster. A resource that has any is closed to all else. */
export async function allow(brokers: string[], user: string, rights: string[]): Promise<void> {
  await callJava(['allow', brokers.join(), user, ...rights])
}

/** An unsigned JWT, which the OAUTHBEARER listeners accept. */
export function unsignedToken(subject: string, lifetimeMs = 3_600_000): string {
  const nowMs = Date.now()
  const parts = [{ alg: 'none' }, { sub: subject, iat: Math.floor(nowMs / 1000), exp: (nowMs + lifetimeMs) / 1000 }]
  return `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')}.`
}
