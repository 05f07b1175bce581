/** The versions of one API that one side speaks, both ends included. */
export interface VersionRange {
  readonly minVersion: number
  readonly maxVersion: number
}

/** What a broker speaks, by API key. It holds for one connection only. */
export type BrokerVersions = ReadonlyMap<number, VersionRange>

/** The highest version that both sides speak and that is not above `cap`, or null if there is none. */
export function chooseVersion(
  api: VersionRange & { readonly key: number },
  offered: BrokerVersions,
  cap: number = api.maxVersion,
): number | null {
  const theirs = offered.get(api.key)
  if (theirs === undefined) return null
  const version = Math.min(api.maxVersion, theirs.maxVersion, cap)
  return version >= api.minVersion && version >= theirs.minVersion ? version : null
}
