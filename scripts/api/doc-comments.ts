import type TS from 'typescript'
import { checker, exportsOf, isPublic, resolve, sourceOf, ts } from './declarations.ts'

/** The standard library has no comment for these to inherit, and they need none. */
const OF_EVERY_ERROR = ['name', 'message', 'stack', 'cause']

/** The exports, and their members, for which an editor has nothing to show. Each comes with its source file. */
export function findUndocumented(entryPoint: string): string[] {
  const found = exportsOf(entryPoint).flatMap((alias) => {
    const symbol = resolve(alias)
    const members = membersOf(checker.getDeclaredTypeOfSymbol(symbol))
    return [
      { symbol, label: alias.name },
      ...members.map((member) => ({ symbol: member, label: `${alias.name}.${checker.symbolToString(member)}` })),
    ]
  })
  const bare = found.filter(({ symbol }) => sourceOf(symbol) && !hasComment(symbol))
  return [...new Set(bare.map(({ symbol, label }) => `${sourceOf(symbol)}: ${label}`))]
}

function membersOf(type: TS.Type): TS.Symbol[] {
  if (type.isUnion()) return type.types.flatMap(membersOf)
  const isError = type.getProperty('stack') !== undefined
  return type
    .getProperties()
    .filter(
      ({ name, declarations }) => declarations?.every(isNamedMember) && !(isError && OF_EVERY_ERROR.includes(name)),
    )
}

/** The comment on a union speaks for the fields of the variants that are written out in it. */
function isNamedMember(member: TS.Declaration): boolean {
  return isPublic(member) && (!ts.isTypeLiteralNode(member.parent) || ts.isTypeAliasDeclaration(member.parent.parent))
}

/** A member that overrides or implements another has that one's comment. */
function hasComment(symbol: TS.Symbol): boolean {
  return symbol.getDocumentationComment(checker).length > 0 || symbol.getJsDocTags(checker).length > 0
}
