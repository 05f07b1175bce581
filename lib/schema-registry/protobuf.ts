import type { DescFile, DescMessage } from '@bufbuild/protobuf'
import { varintSize, writeVarint } from '../../protocol/varint.ts'
import type { OptionReader } from '../config/option-reader.ts'
import { type Format, misfit } from './format.ts'
import { checkMessage } from './protobuf-check.ts'
import { loadProtobuf } from './protobuf-library.ts'
import type { PinnedReference, Schema, SubjectOptions } from './subjects.ts'

/** A message's schema from `@bufbuild/protobuf` 2, such as the `OrderSchema` that `protoc-gen-es` writes. */
export interface ProtobufSchema {
  /** As against a file, an enum or a service. */
  readonly kind: 'message'
  /** The message's full name. */
  readonly typeName: string
}

/** The options of `registry.protobuf`. */
export interface ProtobufOptions extends SubjectOptions {
  /** The message. Its file is registered, and each import that `references` lacks is registered under its path. */
  schema: ProtobufSchema
  /** The text of the message's `.proto` file, for a registry that takes no descriptors. It is registered as it is. */
  source?: string | undefined
}

/** The imports that Confluent's registry and deserializers have built in. */
const BUILT_IN = new RegExp(
  '^(google/protobuf/.*|confluent/(meta|type/decimal)|google/type/(calendar_period|color|date|datetime|dayofweek|' +
    'expr|fraction|latlng|money|month|postal_address|quaternion|timeofday))\\.proto$',
)

export async function protobufFormat(read: OptionReader): Promise<Format> {
  const message = read.raw('schema') as DescMessage | undefined
  if (message?.kind !== 'message' || !Array.isArray(message.members)) {
    return read.refuse('schema', "a message's schema from @bufbuild/protobuf 2, such as OrderSchema")
  }
  const source = read.raw('source')
  if (source !== undefined && typeof source !== 'string') return read.refuse('source', 'the text of a .proto file')
  const library = await loadProtobuf()
  return {
    recordName: message.typeName,
    async describe(subjects, listed, mayRegister) {
      const known = new Map(listed.map((reference) => [reference.name, reference]))
      const describeFile = async (file: DescFile, text?: string): Promise<Schema> => {
        const references: PinnedReference[] = []
        for (const dependency of file.dependencies) {
          const { name } = dependency.proto
          if (!known.has(name) && !BUILT_IN.test(name)) {
            const schema = await describeFile(dependency)
            if (mayRegister) await subjects.register(name, schema)
            known.set(name, { name, subject: name, version: (await subjects.find(name, schema)).version })
          }
          const reference = known.get(name)
          if (reference) references.push(reference)
        }
        return { schemaType: 'PROTOBUF', schema: text ?? library.serializeFile(file), references }
      }
      return describeFile(message.file, source)
    },
    encoder(header, subject) {
      const prefix = Buffer.concat([header, encodeIndexes(indexesOf(message))])
      return (value) => {
        const found = checkMessage(message, value)
        if (found) throw misfit(subject, found.path, found.problem)
        return Buffer.concat([prefix, library.encode(message, value)])
      }
    },
  }
}

/** The way from the file to the message: `[1, 0]` is the first message inside the file's second. */
function indexesOf(message: DescMessage): number[] {
  const { parent, file } = message
  if (parent === undefined) return [file.messages.indexOf(message)]
  return [...indexesOf(parent), parent.nestedMessages.indexOf(message)]
}

/** Their count and then each, as zigzag varints. The usual `[0]` is one zero byte. */
function encodeIndexes(indexes: readonly number[]): Buffer {
  const numbers = indexes.length === 1 && indexes[0] === 0 ? [0] : [indexes.length, ...indexes]
  const bytes = Buffer.alloc(numbers.reduce((size, number) => size + varintSize(number), 0))
  numbers.reduce((at, number) => writeVarint(bytes, at, number), 0)
  return bytes
}
