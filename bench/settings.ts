/** A client's own settings, by its own names, which its driver applies over the usual ones. */
export type Settings = Record<string, string | number | boolean>

/** As `name=value,name=value`, which a driver in any language can read. */
export function formatSettings(settings: Settings): string {
  return Object.entries(settings)
    .map(([name, value]) => `${name}=${value}`)
    .join()
}

function typed(text: string): Settings[string] {
  if (text === 'true' || text === 'false') return text === 'true'
  return Number.isNaN(Number(text)) ? text : Number(text)
}

export function parseSettings(text: string): Settings {
  const pairs = text.split(',').filter(Boolean)
  return Object.fromEntries(
    pairs.map((pair) => {
      const [, name, value] = /^\s*([\w.]+)=([^\s=]+)\s*$/.exec(pair) ?? []
      if (!name) throw new Error(`'${pair}' is not a setting. Write name=value, with commas between settings.`)
      return [name, typed(value)]
    }),
  )
}
