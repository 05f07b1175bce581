// The built declarations, as a user's editor reads them.
import { createRequire } from 'node:module'
import { join } from 'node:path'
import type TS from 'typescript'
import { toolchains } from '../../test/toolchains/install.ts'
import { inRoot, readText, toPosix } from '../build/files.mjs'

/** TypeScript 5, from test/toolchains, for its compiler API. */
export const ts: typeof TS = createRequire(join(await toolchains(), 'package.json'))('typescript')

const FOLDER = toPosix(inRoot('dist/types/'))
const targets: Record<string, { import?: { types: string } }> = JSON.parse(readText('package.json')).exports
const files = new Map(
  Object.entries(targets).flatMap(([path, target]) =>
    target.import ? [[path.replace('.', 'millrace'), inRoot(target.import.types)]] : [],
  ),
)
const program = ts.createProgram([...files.values()], { module: ts.ModuleKind.NodeNext, strict: true, types: [] })

export const checker = program.getTypeChecker()

/** Such as `millrace/testing`. */
export const ENTRY_POINTS = [...files.keys()]

export function exportsOf(entryPoint: string): TS.Symbol[] {
  const source = program.getSourceFile(files.get(entryPoint) as string)
  if (!source) throw new Error(`${entryPoint} has no declarations. Run: npm run build`)
  return checker.getExportsOfModule(checker.getSymbolAtLocation(source) as TS.Symbol)
}

/** What an imported or exported name stands for. */
export function resolve(symbol: TS.Symbol): TS.Symbol {
  return symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol
}

/** The source file that declares the symbol, or undefined if it is not the package's own. */
export function sourceOf(symbol: TS.Symbol): string | undefined {
  const path = symbol.declarations?.[0]?.getSourceFile().fileName
  return path?.startsWith(FOLDER) ? path.slice(FOLDER.length).replace(/\.d\.ts$/, '.ts') : undefined
}

export function isPublic(member: TS.NamedDeclaration): boolean {
  const isHidden = ts.getCombinedModifierFlags(member) & ts.ModifierFlags.NonPublicAccessibilityModifier
  return !isHidden && !(member.name && ts.isPrivateIdentifier(member.name))
}
