/** The UTF-16 encoding that a file's first two bytes announce, as a label for `TextDecoder`. */
export function markedEncoding(head: Buffer): 'utf-16le' | 'utf-16be' | undefined {
  const mark = head.toString('hex', 0, 2)
  if (mark === 'fffe') return 'utf-16le'
  return mark === 'feff' ? 'utf-16be' : undefined
}
