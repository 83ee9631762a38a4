/** Reads the public API from the built declaration files: every export, and every type of ours that one reaches. */
import { readFileSync } from "node:fs"
import { basename, join } from "node:path"
import { type Node, SyntaxKind } from "typescript/ast"
import * as is from "typescript/ast/is"
import { API, ModuleKind, type Symbol, SymbolFlags } from "typescript/sync"

export interface Entry {
  /** As users import it, such as "mcp-negotiate/node". */
  readonly name: string
  readonly report: string
  /** Exports, and members of the interfaces that they reach, that have no doc comment. */
  readonly undocumented: ReadonlyArray<string>
}

interface Export {
  readonly name: string
  /** What the name stands for in the end, and the re-export through which it does. */
  readonly symbol: Symbol
  readonly alias: Symbol
}

const declarationsOf = (symbol: Symbol): Array<Node> =>
  symbol.declarations
    .map((handle) => handle.resolve() as Node)
    .map((node) => (is.isVariableDeclaration(node) ? node.parent.parent : node))

const isModule = (symbol: Symbol) => declarationsOf(symbol).some((node) => node.kind === SyntaxKind.SourceFile)
const isOurs = (node: Node) => /packages\/\w+\/dist\//.test(node.getSourceFile().fileName)
const isDocumented = (node: Node) => (node.jsDoc?.length ?? 0) > 0

/** The part of a node that names a type or a value, and the span of text that the name takes. */
const referenceIn = (node: Node) => {
  if (is.isImportTypeNode(node) && node.qualifier !== undefined) {
    return { name: node.qualifier, start: node.getStart() + (node.isTypeOf ? "typeof ".length : 0) }
  }
  const name = is.isTypeReferenceNode(node)
    ? node.typeName
    : is.isTypeQueryNode(node)
      ? node.exprName
      : is.isExpressionWithTypeArguments(node)
        ? node.expression
        : undefined
  return name && { name, start: name.getStart() }
}

export const read = (root: string): ReadonlyArray<Entry> => {
  const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
  const files = Object.entries<{ types?: string }>(manifest.exports).flatMap(([path, { types }]) =>
    types === undefined ? [] : [{ name: manifest.name + path.slice(1), file: join(root, types) }]
  )

  const api = new API({ cwd: root })
  try {
    const program = api.createProgram(
      files.map(({ file }) => file),
      { module: ModuleKind.NodeNext, types: ["node"] }
    )
    const { checker } = program.getProject()
    const target = (symbol: Symbol) => (symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol)

    const exportsOf = (module: Symbol, prefix: string): Array<Export> =>
      checker
        .getExportsOfModule(module)
        .map((alias) => ({ name: prefix + alias.name, symbol: target(alias), alias }))
        .sort((a, b) => (a.name < b.name ? -1 : 1))
        .flatMap((one) => [one, ...(isModule(one.symbol) ? exportsOf(one.symbol, `${one.name}.`) : [])])

    const entries = files.map(({ name, file }) => ({
      name,
      exports: exportsOf(checker.getSymbolAtLocation(program.getSourceFile(file)!)!, "")
    }))

    // A symbol is shown once and always called by one name, so moving it between files changes nothing here.
    const homes = new Map<Symbol, { entry: string; name: string }>()
    for (const entry of entries) {
      const shortestFirst = entry.exports.toSorted((a, b) => a.name.split(".").length - b.name.split(".").length)
      for (const { name, symbol } of shortestFirst)
        if (!homes.has(symbol)) homes.set(symbol, { entry: entry.name, name })
    }

    return entries.map((entry) => {
      const reached = new Map<Symbol, string>()
      const nameOf = (symbol: Symbol | undefined) => {
        const [node] = symbol === undefined ? [] : declarationsOf(symbol)
        if (symbol === undefined || node?.parent?.kind !== SyntaxKind.SourceFile || !isOurs(node)) return undefined
        const name = homes.get(symbol)?.name ?? `${basename(node.getSourceFile().fileName, ".d.ts")}$${symbol.name}`
        if (!homes.has(symbol)) reached.set(symbol, name)
        return name
      }

      const print = (declaration: Node) => {
        const { text } = declaration.getSourceFile()
        let at = (declaration.jsDoc?.at(-1) ?? declaration).getStart()
        let printed = ""
        const visit = (node: Node): undefined => {
          const reference = referenceIn(node)
          const symbol = reference && checker.getSymbolAtLocation(reference.name)
          const name = nameOf(symbol && target(symbol))
          if (reference !== undefined && name !== undefined) {
            printed += text.slice(at, reference.start) + name
            at = reference.name.end
          }
          node.forEachChild(visit)
        }
        visit(declaration)
        return (printed + text.slice(at, declaration.end))
          .replace(/^(export )?(declare )?/gm, "")
          .replaceAll(/^ +/gm, (indent) => indent.slice(indent.length / 2))
      }

      const undocumented: Array<string> = []
      const section = (name: string, symbol: Symbol) => {
        const nodes = declarationsOf(symbol)
        for (const member of nodes.flatMap((node) => (is.isInterfaceDeclaration(node) ? [...node.members] : []))) {
          const key = member.name?.getText()
          if (key !== "_tag" && !isDocumented(member)) undocumented.push(`${name}.${key}`)
        }
        return `// ${name}\n${nodes.map(print).join("\n")}`
      }

      const sections = entry.exports.flatMap(({ name, symbol, alias }) => {
        const home = homes.get(symbol)!
        const nodes = isModule(symbol) ? declarationsOf(alias).map((node) => node.parent) : declarationsOf(symbol)
        if (!nodes.some(isDocumented)) undocumented.push(name)
        if (isModule(symbol)) return []
        if (home.entry !== entry.name || home.name !== name) return `// ${name} is ${home.name} of ${home.entry}`
        return section(name, symbol)
      })
      // Printing a type may reach more, which the map's iterator then also visits.
      const hidden = Array.from(reached, ([symbol, name]) => section(name, symbol)).sort()

      const block = (parts: Array<string>) => `\`\`\`ts\n${parts.join("\n\n")}\n\`\`\`\n`
      const report = [
        `# ${entry.name}\n`,
        "Every export, as `npm run api` reads it from the built package. `npm test` fails when this page is stale.\n",
        block(sections),
        ...(hidden.length === 0
          ? []
          : ["## Types that the exports reach\n", "Their shapes are public, but their names are not.\n", block(hidden)])
      ].join("\n")
      return { name: entry.name, report, undocumented }
    })
  } finally {
    api.close()
  }
}
