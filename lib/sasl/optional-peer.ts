import modules from 'node:module'
import { resolve } from 'node:path'

/**
 * Loads a package that the user may have installed, or gives `undefined`. It is looked for beside Millrace, and then
 * beside the main script, which finds it from a bundle or a linked checkout. No bundler follows this, so one that is
 * absent or native breaks no build.
 */
export function loadOptionalPeer(name: string): unknown {
  const places = [typeof __filename === 'string' ? __filename : undefined, process.argv[1]]
  for (const place of places.filter((each) => each !== undefined)) {
    // Through `Reflect`, because webpack warns of a call whose argument it cannot evaluate.
    const load: NodeJS.Require = Reflect.get(modules, 'createRequire')(resolve(place))
    let path: string
    try {
      path = load.resolve(name)
    } catch {
      continue
    }
    return load(path)
  }
  return undefined
}
