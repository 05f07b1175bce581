export interface ErrorClass {
  readonly prototype: Error
}

/** From each of our error classes to kafkajs's of the same name. Empty without kafkajs. */
export const twins = new Map<unknown, ErrorClass>()

export function pairErrorClasses(ours: object, theirs: Readonly<Record<string, ErrorClass | undefined>>): void {
  for (const [name, own] of Object.entries(ours)) {
    const twin = theirs[name]
    if (twin !== undefined) twins.set(own, twin)
  }
}
