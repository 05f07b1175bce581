// What Millrace uses of node-forge, which holds bytes as Latin-1 strings.

export interface Asn1 {
  readonly value: string | readonly Asn1[]
}

interface ByteBuffer {
  getBytes(): string
}

export interface Digest {
  readonly digestLength: number
}

export const forge: {
  oids: Readonly<Record<string, string | undefined>>
  asn1: {
    fromDer(bytes: string, options: { parseAllBytes: boolean; decodeBitStrings: boolean }): Asn1
    toDer(node: Asn1): ByteBuffer
    derToOid(bytes: string): string
    derToInteger(bytes: string): number
  }
  md: { algorithms: Readonly<Record<string, { create(): Digest } | undefined>> }
  util: { createBuffer(bytes: string): ByteBuffer }
  pbe: {
    generatePkcs12Key(
      password: string | null,
      salt: ByteBuffer,
      purpose: number,
      iterations: number,
      length: number,
      digest: Digest,
    ): ByteBuffer
    getCipher(
      oid: string,
      parameters: Asn1,
      password: string | null,
    ): { update(bytes: ByteBuffer): void; finish(): boolean; output: ByteBuffer }
  }
}
