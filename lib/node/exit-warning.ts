/** All producers share one listener, as Node takes more than ten for a leak. */
const warnings = new Map<object, () => string>()

/** Sets, or with `null` withdraws, the one warning that `owner` has for when the process runs out of work. */
export function warnAtExit(owner: object, describe: (() => string) | null): void {
  if (describe !== null) {
    if (warnings.size === 0) process.on('beforeExit', warn)
    warnings.set(owner, describe)
  } else if (warnings.delete(owner) && warnings.size === 0) process.off('beforeExit', warn)
}

function warn(): void {
  for (const [owner, describe] of warnings) {
    warnAtExit(owner, null)
    process.emitWarning(describe(), 'MillraceWarning')
  }
}
