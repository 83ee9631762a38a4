// What the pinned release of the official suite holds: its command, its required scenarios and the published schemas.
import { parseExpressionAt } from "acorn"
import { readFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { runInNewContext } from "node:vm"
import { parse } from "yaml"

const file = (path) => fileURLToPath(new URL(`node_modules/@modelcontextprotocol/conformance/${path}`, import.meta.url))

export const command = file("dist/index.js")

export const required = (version) => parse(readFileSync(file(`requirements/${version}.yaml`), "utf8"))

/** The suite ships the specification's JSON Schemas only as literals in its bundle, oldest first. */
export const schemas = () => {
  const versions = ["2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
  const bundle = readFileSync(command, "utf8")
  const starts = [...bundle.matchAll(/(?<==)\{\$schema:`[^`]+`,(?:definitions|\$defs):\{Annotations:/g)]
  if (starts.length !== versions.length) throw new Error(`Expected ${versions.length} schemas, found ${starts.length}.`)
  return new Map(
    starts.map(({ index }, at) => {
      const expression = parseExpressionAt(bundle, index, { ecmaVersion: "latest" })
      const literal = expression.expressions?.[0] ?? expression
      return [versions[at], structuredClone(runInNewContext(`(${bundle.slice(literal.start, literal.end)})`))]
    })
  )
}
