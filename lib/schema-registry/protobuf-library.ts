import type { DescFile, DescMessage } from '@bufbuild/protobuf'
import { invalidConfig, messageOf } from '../api/errors.ts'

export interface ProtobufLibrary {
  encode(message: DescMessage, value: unknown): Uint8Array
  /** A file as a registry takes it in place of its text: its `FileDescriptorProto` in base64. */
  serializeFile(file: DescFile): string
}

/** `@bufbuild/protobuf` is an optional peer. A bundler lets an import inside `try` be missing. */
export async function loadProtobuf(): Promise<ProtobufLibrary> {
  try {
    const { create, toBinary } = await import('@bufbuild/protobuf')
    const { FileDescriptorProtoSchema } = await import('@bufbuild/protobuf/wkt')
    return {
      encode: (message, value) => toBinary(message, create(message, value as Record<string, unknown>)),
      serializeFile: (file) => Buffer.from(toBinary(FileDescriptorProtoSchema, file.proto)).toString('base64'),
    }
  } catch (error) {
    throw invalidConfig(`Protobuf needs version 2 of @bufbuild/protobuf. Install it. (${messageOf(error)})`)
  }
}
