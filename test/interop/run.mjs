// Installs the peers, then runs each *.test.mjs of this folder, or those that are named. Options go to `node --test`.
import { execSync, spawnSync } from "node:child_process"
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { fileURLToPath } from "node:url"

if (Number.parseInt(process.versions.node) < 24) {
  console.error(`The interop tests need Node 24 or later, as some peers do. This is Node ${process.versions.node}.`)
  process.exit(1)
}

process.chdir(fileURLToPath(new URL(".", import.meta.url)))

const lock = readFileSync("package-lock.json", "utf8")
const installed = "node_modules/.installed-lock"
if (!existsSync(installed) || readFileSync(installed, "utf8") !== lock) {
  execSync("npm ci", { stdio: "inherit" })
  writeFileSync(installed, lock)
}
const Python = await import("./Python.mjs")
Python.install()

const given = process.argv.slice(2)
const files = given.some((word) => word.endsWith(".test.mjs")) ? [] : ["*.test.mjs"]
const options = ["--test", "--test-concurrency=1", "--test-timeout=240000", "--test-reporter=spec"]
process.exitCode = spawnSync(process.execPath, [...options, ...given, ...files], { stdio: "inherit" }).status ?? 1
