const REDACTED = '[redacted]'
/** A shorter secret is only replaced where it stands alone, or a password of `a` would shred every message. */
const DISTINCTIVE_CHARS = 6
/** A quotation may be cut short in the middle of a token, so this much of a secret's start gives it away. */
const TELLTALE_CHARS = 12
const MAX_CAUSES = 8

/** The text without the secrets, whether they are bare, JSON-escaped or percent-encoded. */
export function redact(text: string, secrets: readonly string[]): string {
  const forms = secrets.flatMap((secret) => {
    const wellFormed = Buffer.from(secret).toString()
    return [wellFormed, JSON.stringify(secret).slice(1, -1), encodeURIComponent(wellFormed)]
  })
  // All are found before any is replaced, so that one inside another does not leave the rest of that one showing.
  const isSecret = new Uint8Array(text.length)
  for (const form of new Set(forms)) {
    if (form === '') continue
    const start = form.slice(0, TELLTALE_CHARS)
    for (let at = text.indexOf(start); at !== -1; at = text.indexOf(start, at + 1)) {
      let end = at + start.length
      while (end - at < form.length && text[end] === form[end - at]) end++
      const isInWord = /[A-Za-z0-9]/.test(text.charAt(at - 1) + text.charAt(end))
      if (form.length >= DISTINCTIVE_CHARS || !isInWord) isSecret.fill(1, at, end)
    }
  }
  return Array.from(isSecret, (secret, at) => (secret ? (isSecret[at - 1] ? '' : REDACTED) : text[at])).join('')
}

/** Awaits the broker's reply. Some brokers echo what they were sent, so a failure is first cleared of the secrets. */
export async function redacting<T>(reply: Promise<T>, secrets: readonly string[]): Promise<T> {
  try {
    return await reply
  } catch (thrown) {
    let error = thrown
    for (let depth = 0; error instanceof Error && depth < MAX_CAUSES; depth++) {
      const { message, stack } = error
      const cleared = redact(message, secrets)
      if (cleared !== message) {
        Reflect.set(error, 'message', cleared)
        Reflect.set(
          error,
          'stack',
          stack?.replace(message, () => cleared),
        )
      }
      error = error.cause
    }
    throw thrown
  }
}
