/** Every fault, and the code of the modules that it changes. */
import { readFileSync } from "node:fs"
import { transformSync } from "oxc-transform"
import { clientFaults } from "./ClientFaults.mjs"
import { serverFaults } from "./ServerFaults.mjs"

export const faults = [
  ...clientFaults.map((fault) => ({ ...fault, side: "client" })),
  ...serverFaults.map((fault) => ({ ...fault, side: "server" }))
]

export const faultNamed = (name) => {
  const fault = faults.find((row) => row.name === name)
  if (fault === undefined) throw new Error(`No fault is named "${name}". The names are in test/faults/*Faults.mjs.`)
  return fault
}

const core = new URL("../../packages/core/", import.meta.url)

/** The JavaScript that stands in for each built file, by its path in the package. Throws if an edit does not apply. */
export const modulesOf = ({ name, edits }) => {
  const sources = new Map()
  for (const { file, anchor, replacement } of edits) {
    const pieces = (sources.get(file) ?? readFileSync(new URL(`src/${file}`, core), "utf8")).split(anchor)
    if (pieces.length !== 2) {
      throw new Error(`${name} needs this once in ${file}, which has it ${pieces.length - 1} times: ${anchor}`)
    }
    sources.set(file, pieces.join(replacement))
  }
  return new Map(
    Array.from(sources, ([file, source]) => {
      const { code, errors } = transformSync(file, source, { typescript: { rewriteImportExtensions: "rewrite" } })
      if (errors.length > 0) throw new Error(`${name} breaks the syntax of ${file}: ${errors[0].message}`)
      return [`packages/core/dist/${file.replace(/\.ts$/, ".js")}`, code]
    })
  )
}
