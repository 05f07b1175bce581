/** A serializer for keys or values: `JSON.stringify`. As with every serializer, `null` stays a null key or a tombstone. */
export function json(value: unknown): string {
  return JSON.stringify(value)
}
