import type { Fields } from '../../config/option-reader.ts'
import { Refusal } from './refusal.ts'
import type { RegisteredSchema, SchemaStore } from './store.ts'

type Handler = (store: SchemaStore, parameters: string[], body: Fields) => unknown

/** Confluent's registry leaves out the type of an Avro schema, and an empty list of references. */
function shown({ schemaType, references, ...rest }: Partial<RegisteredSchema>): object {
  return { ...rest, ...(schemaType !== 'AVRO' && { schemaType }), ...(references?.length && { references }) }
}

const compatibility: Handler = (store, [subject, version], body) => {
  const messages = store.incompatibilities(subject, body, version ? store.version(subject, version) : undefined)
  return { is_compatible: messages.length === 0, messages }
}

const getLevel: Handler = (store, [subject]) => ({ compatibilityLevel: store.level(subject) })

const setLevel: Handler = (store, [subject], { compatibility }) => {
  store.setLevel(subject, compatibility)
  return { compatibility }
}

/** A star stands for a parameter. */
const ROUTES: Readonly<Record<string, Handler>> = {
  'GET /subjects': (store) => store.subjects(),
  'POST /subjects/*': (store, [subject], body) => shown(store.find(subject, body)),
  'GET /subjects/*/versions': (store, [subject]) => store.versions(subject).map(({ version }) => version),
  'POST /subjects/*/versions': (store, [subject], body) => ({ id: store.register(subject, body).id }),
  'GET /subjects/*/versions/*': (store, [subject, version]) => shown(store.version(subject, version)),
  'GET /schemas/ids/*': (store, [id]) => shown(store.byId(Number(id))),
  'GET /schemas/types': () => ['JSON', 'PROTOBUF', 'AVRO'],
  'POST /compatibility/subjects/*/versions': compatibility,
  'POST /compatibility/subjects/*/versions/*': compatibility,
  'GET /config': getLevel,
  'GET /config/*': getLevel,
  'PUT /config': setLevel,
  'PUT /config/*': setLevel,
}

/** Gives the body of the answer, or throws a `Refusal`. */
export function answer(store: SchemaStore, method: string, path: string, body: Fields): unknown {
  for (const [route, handler] of Object.entries(ROUTES)) {
    const match = new RegExp(`^${route.replaceAll('*', '([^/]+)')}/?$`).exec(`${method} ${path}`)
    if (match) return handler(store, match.slice(1).map(decodeURIComponent), body)
  }
  throw new Refusal(404, 'HTTP 404 Not Found')
}
