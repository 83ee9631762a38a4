// Installs the packages of a folder that has its own manifest, unless they already match its lock file.
// These checks keep theirs apart so that `npm install` stays light. Usage: node test/install.mjs FOLDER [npm options]
import { execSync } from "node:child_process"
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"

const [cwd, ...options] = process.argv.slice(2)

if (Number.parseInt(process.versions.node) < 24) {
  console.error(`The packages in ${cwd} need Node 24 or later. This is Node ${process.versions.node}.`)
  process.exit(1)
}

const lock = readFileSync(join(cwd, "package-lock.json"), "utf8")
const installed = join(cwd, "node_modules", ".installed-lock")
if (!existsSync(installed) || readFileSync(installed, "utf8") !== lock) {
  execSync(["npm ci", ...options].join(" "), { cwd, stdio: "inherit" })
  writeFileSync(installed, lock)
}
