// Runs a module, unbundled, in a context that has only ECMAScript's built-ins. Its `console.log` calls reach stdout.
// Usage: node --experimental-vm-modules test/BareContext.mjs FILE
import { readFileSync } from "node:fs"
import { createRequire } from "node:module"
import { resolve } from "node:path"
import { createContext, runInContext, SourceTextModule } from "node:vm"
import { transformSync } from "oxc-transform"

const entry = resolve(process.argv[2])
const context = createContext()
// V8 adds these to every context.
runInContext("delete globalThis.console; delete globalThis.WebAssembly", context)

const modules = new Map()
const load = (path) => {
  if (!modules.has(path)) {
    const text = readFileSync(path, "utf8")
    const code = path.endsWith(".ts") ? transformSync(path, text).code : text
    const source = path === entry ? `const { console } = import.meta;${code}` : code
    const initializeImportMeta = (meta) => void (meta.console = console)
    modules.set(path, new SourceTextModule(source, { context, identifier: path, initializeImportMeta }))
  }
  return modules.get(path)
}

await load(entry).link((specifier, { identifier }) => load(createRequire(identifier).resolve(specifier)))
await load(entry).evaluate()
