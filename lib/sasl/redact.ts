const REDACTED = '[redacted]'
/** A shorter secret is only replaced where it stands alone, or a password of `a` would shred every message. */
const DISTINCTIVE_CHARS = 6
const MAX_CAUSES = 8

/** The text without the secrets, whether they are bare, JSON-escaped or percent-encoded. */
export function redact(text: string, secrets: readonly string[]): string {
  const forms = secrets.flatMap((secret) => {
    const wellFormed = Buffer.from(secret).toString()
    return [wellFormed, JSON.stringify(secret).slice(1, -1), encodeURIComponent(wellFormed)]
  })
  // Longest first, so that a secret inside another does not leave the rest of that one showing.
  for (const form of [...new Set(forms)].sort((a, b) => b.length - a.length)) {
    if (form.length >= DISTINCTIVE_CHARS) text = text.replaceAll(form, REDACTED)
    else if (form !== '') text = text.replace(standingAlone(form), REDACTED)
  }
  return text
}

function standingAlone(word: string): RegExp {
  return new RegExp(`(?<![A-Za-z0-9])${word.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}(?![A-Za-z0-9])`, 'g')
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
