// The versions of effect that package.json allows.
import assert from "node:assert/strict"
import { manifest, run } from "./Scratch.mjs"

export const range = manifest.dependencies.effect

export const lowest = /^(?:>=|\^|~)(\d+\.\d+\.\d+)/.exec(range)?.[1]
assert.ok(lowest, `The range of effect must start with its lowest version: ${range}`)

/** The version of each copy of effect that is installed in a folder. */
export const copiesIn = (folder) => JSON.parse(run(folder, "npm", "query", "#effect")).map(({ version }) => version)
