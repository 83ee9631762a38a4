/**
 * Shows that the public laws alone catch each fault. Build first. Faults that are named also get their transcripts.
 *
 *     node test/faults/run.mjs [--seed N] [fault…]
 */
import { execFile } from "node:child_process"
import { availableParallelism } from "node:os"
import { fileURLToPath } from "node:url"
import { parseArgs, promisify } from "node:util"
import { faultNamed, faults } from "./Faults.mjs"

const { values, positionals } = parseArgs({
  options: { seed: { type: "string", default: "1" } },
  allowPositionals: true
})
if (!/^\d+$/.test(values.seed)) throw new Error(`--seed takes a whole number, not "${values.seed}".`)
const chosen = positionals.length > 0 ? positionals.map(faultNamed) : faults

/** Only a guard against a fault that loops without letting virtual time pass. */
const timeout = 120_000

const judge = async ({ side, name }) => {
  const planting = name === undefined ? [] : ["--import", new URL("plant.mjs", import.meta.url).href]
  const args = [...planting, fileURLToPath(new URL("judge.mjs", import.meta.url)), side, values.seed]
  try {
    const env = { ...process.env, PLANTED_FAULT: name }
    return JSON.parse((await promisify(execFile)(process.execPath, args, { env, timeout })).stdout)
  } catch (error) {
    return { crash: error.killed ? `It did not end within ${timeout / 1000} s.` : error.message }
  }
}

const onEveryCore = (items, work) => {
  const queue = items.values()
  const worker = async () => {
    for (const item of queue) await work(item)
  }
  return Promise.all(Array.from({ length: availableParallelism() }, worker))
}

await onEveryCore(new Set(chosen.map(({ side }) => side)), async (side) => {
  const { crash, message = crash } = await judge({ side })
  if (message === undefined) return
  console.error(`The ${side} fails with no fault planted, so a broken law would show nothing.\n\n${message}`)
  process.exitCode = 1
})

if (process.exitCode !== 1) {
  const width = Math.max(...chosen.map(({ name }) => name.length))
  let caught = 0
  await onEveryCore(chosen, async (fault) => {
    const { law, message, crash } = await judge(fault)
    if (law !== undefined) caught++
    console.log(`${fault.side}  ${fault.name.padEnd(width)}  ${law ?? (crash === undefined ? "MISSED" : "CRASHED")}`)
    const detail = crash ?? (positionals.length > 0 ? message : undefined)
    if (detail !== undefined) console.log(`\n${detail}\n`)
  })
  console.log(`\nThe laws caught ${caught} of ${chosen.length} faults with seed ${values.seed}.`)
  process.exitCode = caught === chosen.length ? 0 : 1
}
