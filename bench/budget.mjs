// Measures the memory budget, and fails if a target is missed. Needs Linux, two cores and wrk.
// Usage: npm run bench:budget [-- growth cost]      ONLY picks rows by a pattern, and PAIRS tunes the cost.
// RELEASE names a built checkout from before the budget, against which the cost is measured.
import { availableParallelism, cpus } from "node:os"
import * as Cost from "./Cost.mjs"
import * as Growth from "./Growth.mjs"

const sections = { growth: Growth, cost: Cost }
const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sections)
const only = new RegExp(process.env.ONLY ?? "")

const refuse = (message) => {
  console.error(message)
  process.exit(2)
}
const unknown = chosen.find((name) => !Object.hasOwn(sections, name))
if (unknown !== undefined) refuse(`No section ${unknown}. There are: ${Object.keys(sections).join(", ")}.`)
if (chosen.includes("cost") && !process.env.RELEASE) refuse("Set RELEASE to a built checkout from before the budget.")

console.log(`Node ${process.versions.node}, ${availableParallelism()} cores of ${cpus()[0].model}`)
for (const { title, rows } of chosen.map((name) => sections[name])) {
  console.log(`\n${title}`)
  for (const { name, measure } of rows.filter((row) => only.test(row.name))) {
    const { isMet, figures } = await measure().catch(({ message }) => ({ isMet: false, figures: message }))
    if (!isMet) process.exitCode = 1
    console.log(`  ${isMet ? "met   " : "MISSED"} ${name}: ${figures}`)
  }
}
