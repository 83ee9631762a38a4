/**
 * Shows that the public laws alone catch each fault. With `--check-client`, shows instead that this command names each
 * fault that one call can show, in a real process. Faults that are named also get their evidence printed.
 *
 *     npm run test:faults -- [--seed N | --check-client] [fault…]
 */
import { execFile } from "node:child_process"
import { availableParallelism } from "node:os"
import { join } from "node:path"
import { parseArgs, promisify } from "node:util"
import { faultNamed, faults } from "./Faults.mjs"
import { root, withFault } from "./Plant.mjs"

const { values, positionals } = parseArgs({
  options: { seed: { type: "string", default: "1" }, "check-client": { type: "boolean" } },
  allowPositionals: true
})
if (!/^\d+$/.test(values.seed)) throw new Error(`--seed takes a whole number, not "${values.seed}".`)

/** The JSON that a program prints, whatever its exit code. The timeout is only a guard against hangs. */
const outputOf = async (...args) => {
  const { stdout, message } = await promisify(execFile)(process.execPath, args, { timeout: 600_000 }).catch((it) => it)
  return stdout.startsWith("{") ? JSON.parse(stdout) : { error: { message } }
}

const byLaws = {
  width: availableParallelism(),
  isFor: () => true,
  judge: async ({ side }, programs) => {
    const { law, message, crash, error } = await outputOf(join(programs, "laws.mjs"), side, values.seed)
    return { found: law, evidence: message, crash: crash ?? error?.message }
  }
}

// The checker is the checkout's, with no fault in it. One check fills the cores by itself.
const byCheckClient = {
  width: 1,
  isFor: ({ oneCall }) => oneCall !== undefined,
  judge: async ({ oneCall }, programs) => {
    const command = [join(root, "packages/node/dist/bin.js"), "check-client", "--json"]
    if (oneCall) command.push("--transport", oneCall.transport)
    const { findings = [], error } = await outputOf(...command, "--", process.execPath, join(programs, "client.mjs"))
    const finding = findings.find(({ rule }) => rule === (oneCall?.rule ?? rule))
    return { found: finding?.rule, evidence: finding?.evidence, crash: error?.message }
  }
}

const { width, isFor, judge } = values["check-client"] ? byCheckClient : byLaws
const chosen = (positionals.length > 0 ? positionals.map(faultNamed) : faults).filter(isFor)
if (chosen.length === 0) throw new Error("One call cannot show any of these faults.")

const judgeEach = (items, report) => {
  const queue = items.values()
  const worker = async () => {
    for (const fault of queue) report(fault, await withFault(fault, (programs) => judge(fault, programs)))
  }
  return Promise.all(Array.from({ length: width }, worker))
}

const faultless = [...new Set(chosen.map(({ side }) => side))].map((side) => ({ side, edits: [] }))
await judgeEach(faultless, ({ side }, { crash, evidence = crash }) => {
  if (evidence === undefined) return
  console.error(`The ${side} fails with no fault planted, so a finding would show nothing.\n\n${evidence}`)
  process.exitCode = 1
})

if (process.exitCode !== 1) {
  const longest = Math.max(...chosen.map(({ name }) => name.length))
  let caught = 0
  await judgeEach(chosen, ({ side, name }, { found, evidence, crash }) => {
    if (found !== undefined) caught++
    console.log(`${side}  ${name.padEnd(longest)}  ${found ?? (crash === undefined ? "MISSED" : "CRASHED")}`)
    const detail = crash ?? (positionals.length > 0 ? evidence : undefined)
    if (detail !== undefined) console.log(`\n${detail}\n`)
  })
  console.log(`\n${caught} of ${chosen.length} faults were caught.`)
  process.exitCode = caught === chosen.length ? 0 : 1
}
