/** One PEM block, laid out as OpenSSL needs it. */
export function pem(label: string, base64: string): string {
  return `-----BEGIN ${label}-----\n${base64.replace(/.{1,64}/g, '$&\n')}-----END ${label}-----\n`
}

/** Whether what should be a path is a key, a token or a store in base64. Such a text must not be quoted. */
export function looksLikeContents(path: string): boolean {
  return /-----BEGIN|eyJ[\w-]+\.eyJ|[\w+/]{400}|MC4CAQAw|MIG[\w+/]{100}/.test(path)
}
