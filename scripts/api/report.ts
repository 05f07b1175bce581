import type TS from 'typescript'
import { checker, exportsOf, isPublic, resolve, sourceOf, ts } from './declarations.ts'

const HEADING =
  '// Made by `npm run api-report`. Do not edit. What has no `export` is reached only through other types.'
const printer = ts.createPrinter({ removeComments: true, newLine: ts.NewLineKind.LineFeed })

/** Where the report is committed, from the repository's root. */
export function reportPathOf(entryPoint: string): string {
  return `api/${entryPoint.replace('/', '-')}.txt`
}

/** Every declaration that a user can reach from the entry point, by name and without comments. */
export function reportOn(entryPoint: string): string {
  const exported = exportsOf(entryPoint)
  const inMainReport = entryPoint === 'millrace' ? [] : exportsOf('millrace')
  const values = [...exported, ...inMainReport].filter(
    (alias) => !alias.declarations?.some(ts.isTypeOnlyExportDeclaration),
  )
  const writer = new DeclarationWriter(new Set(values.map(resolve)))

  const ofExports = exported.map((alias) => {
    const symbol = resolve(alias)
    const kind = symbol.flags & ts.SymbolFlags.Value && !values.includes(alias) ? 'type ' : ''
    const note = kind || alias.name !== symbol.name ? ` // as ${kind}${alias.name}` : ''
    return { name: alias.name, text: `export ${writer.write(symbol).replace(/$/m, note)}` }
  })
  const reported = new Set([...exported, ...inMainReport].map(resolve))
  const ofMentions = []
  // Writing adds to the set, and the loop sees what is added.
  for (const symbol of writer.mentioned) {
    if (!reported.has(symbol)) ofMentions.push({ name: symbol.name, text: writer.write(symbol) })
  }
  const texts = [ofExports, ofMentions].flatMap((group) =>
    group
      .sort((a, b) => a.name.localeCompare(b.name, 'en') || a.text.localeCompare(b.text, 'en'))
      .map(({ text }) => text),
  )
  return `${[HEADING, ...texts].join('\n\n')}\n`
}

class DeclarationWriter {
  /** The package's own top-level names that the written text mentions. */
  readonly mentioned = new Set<TS.Symbol>()
  /** What users can import as a value, and so construct or extend. */
  readonly #values: ReadonlySet<TS.Symbol>

  constructor(values: ReadonlySet<TS.Symbol>) {
    this.#values = values
  }

  write(symbol: TS.Symbol): string {
    const texts = (symbol.declarations ?? []).map((declaration) => {
      if (ts.isClassDeclaration(declaration)) return this.#writeClass(symbol, declaration)
      return `${ts.isVariableDeclaration(declaration) ? 'const ' : ''}${this.#writeNode(declaration)}`
    })
    return texts.map((text) => text.replace(/^(export )?(declare )?/, '')).join('\n')
  }

  /** An internal base class's members count as the class's own. Constructors that users cannot call are left out. */
  #writeClass(symbol: TS.Symbol, declaration: TS.ClassDeclaration): string {
    const members = declaration.members.filter((each) => this.#values.has(symbol) || !ts.isConstructorDeclaration(each))
    const clauses = []
    for (let node: TS.ClassDeclaration | undefined = declaration; node; ) {
      const base = this.#internalBaseOf(node)
      clauses.push(...(node.heritageClauses ?? []).filter((clause) => !(base && isExtends(clause))))
      members.push(...(base?.members.filter((member) => !ts.isConstructorDeclaration(member)) ?? []))
      node = base
    }
    const parameters = declaration.typeParameters?.map((parameter) => this.#writeNode(parameter)).join(', ')
    const name = `${symbol.name}${parameters ? `<${parameters}>` : ''}`
    const title = ['class', name, ...clauses.map((clause) => this.#writeNode(clause).trim())].join(' ')
    const lines = members.filter(isPublic).map((member) => this.#writeNode(member).replace(/^/gm, '    '))
    return [`${title} {`, ...lines, '}'].join('\n')
  }

  #internalBaseOf(node: TS.ClassDeclaration): TS.ClassDeclaration | undefined {
    const base = node.heritageClauses?.find(isExtends)?.types[0]
    const [symbol] = base ? ownSymbolsAt(base.expression) : []
    return symbol && !this.#values.has(symbol) ? symbol.declarations?.find(ts.isClassDeclaration) : undefined
  }

  #writeNode(node: TS.Node): string {
    const visit = (child: TS.Node): void => {
      if (ts.isIdentifier(child)) for (const symbol of ownSymbolsAt(child)) this.mentioned.add(symbol)
      child.forEachChild(visit)
    }
    visit(node)
    // Without the paths of `import('./file.js').Name`, so that moving a file changes nothing.
    return printer.printNode(ts.EmitHint.Unspecified, node, node.getSourceFile()).replace(/import\(['"]\..*?\)\./g, '')
  }
}

function isExtends(clause: TS.HeritageClause): boolean {
  return clause.token === ts.SyntaxKind.ExtendsKeyword
}

/** The top-level declarations of the package that a name stands for: one, all those of a module, or none. */
function ownSymbolsAt(name: TS.Node): TS.Symbol[] {
  const found = checker.getSymbolAtLocation(name)
  const symbol = found && resolve(found)
  const declaration = symbol?.declarations?.[0]
  if (!symbol || !declaration || !sourceOf(symbol)) return []
  if (ts.isSourceFile(declaration)) return checker.getExportsOfModule(symbol).map(resolve)
  return ts.isVariableDeclaration(declaration) || ts.isSourceFile(declaration.parent) ? [symbol] : []
}
