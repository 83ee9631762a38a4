/**
 * Plants a fault in this process, and changes no file:
 *
 *     PLANTED_FAULT=skips-initialized node --import ./test/faults/plant.mjs program.mjs
 */
import { writeSync } from "node:fs"
import { register } from "node:module"
import { faultNamed, modulesOf } from "./Faults.mjs"

const fault = faultNamed(process.env.PLANTED_FAULT ?? "")
const modules = modulesOf(fault)

// A program that uses another copy of the library would run without the fault, and seem to survive it.
const unloaded = new Set(modules.keys())
globalThis.unloadedFaultyModules = unloaded
for (const [url, code] of modules) modules.set(url, `${code}\nglobalThis.unloadedFaultyModules.delete(import.meta.url)`)

process.on("exit", () => {
  if (unloaded.size === 0) return
  writeSync(2, `${fault.name} was not planted: the program never loaded ${[...unloaded].join(" or ")}.\n`)
  // Not 1, which a faulty program may well give of its own accord.
  process.exitCode = 70
})

register("./hooks.mjs", import.meta.url, { data: modules })
