// Windows Node under Wine, with both kept in the checkout's .cache/.
import { spawn, spawnSync } from "node:child_process"
import { once } from "node:events"
import * as Fs from "node:fs"
import { join } from "node:path"

const home = join(import.meta.dirname, "../../.cache/windows")
const [nodeFolder, prefix, log] = ["node", "prefix", "log"].map((name) => join(home, name))
const exe = join(nodeFolder, "node.exe")

const env = {
  ...process.env,
  WINEPREFIX: prefix,
  WINEDEBUG: "-all",
  WINEPATH: `Z:${nodeFolder.replaceAll("/", "\\")}`,
  WINEDLLOVERRIDES: "mscoree=;mshtml=;winemenubuilder.exe=d;winedbg.exe=d;taskkill.exe=n",
  LANG: "C.UTF-8"
}

const need = (program, advice) => {
  if (spawnSync(program, ["--version"], { env }).error === undefined) return
  console.error(`The Windows tests need ${program}, which was not found. ${advice}`)
  process.exit(1)
}

/** Output goes to a file: Windows Node cannot open a Unix pipe, and Wine's services would keep one open. */
const run = async (program, args, cwd) => {
  const file = Fs.openSync(log, "w")
  const [code] = await once(spawn(program, args, { cwd, env, stdio: ["ignore", file, file] }), "exit")
  Fs.closeSync(file)
  return { code: code ?? 1, output: Fs.readFileSync(log, "utf8") }
}

const setUp = async (name, steps) => {
  const done = join(home, `${name}.done`)
  if (Fs.existsSync(done)) return
  console.log(`Setting up ${join(home, name)}`)
  Fs.rmSync(join(home, name), { recursive: true, force: true })
  for (const [program, ...args] of steps()) {
    const { code, output } = await run(program, args)
    if (code !== 0) throw new Error(`${program} ${args.join(" ")} exited with code ${code}.\n${output}`)
  }
  Fs.writeFileSync(done, "")
}

/** Wine's taskkill has no /T. Node takes its place, and reads the first argument, `/pid`, as the script C:\pid.js. */
const replaceTaskkill = () => {
  const taskkill = join(prefix, "drive_c/windows/system32/taskkill.exe")
  Fs.rmSync(taskkill, { force: true })
  Fs.symlinkSync(exe, taskkill)
  Fs.copyFileSync(join(import.meta.dirname, "programs/taskkill.cjs"), join(prefix, "drive_c/pid.js"))
}

/** Gives the exit code. */
export const node = async (args, cwd) => {
  need("wine", "On Debian, install the packages wine and wine64.")
  Fs.mkdirSync(home, { recursive: true })
  // WINEPREFIX keeps this to the processes of our own prefix.
  process.on("exit", () => spawnSync("wineserver", ["-k"], { env }))
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1))
  await setUp("node", () => {
    need("micromamba", "It fetches Windows Node from conda-forge.")
    const from = ["--platform", "win-64", "--channel", "conda-forge", "--override-channels"]
    return [["micromamba", "create", "--yes", ...from, "--prefix", nodeFolder, "nodejs=22"]]
  })
  await setUp("prefix", () => [
    ["wine", "wineboot", "--init"],
    ["wine", "winecfg", "-v", "win10"]
  ])
  replaceTaskkill()
  console.log("Running under Wine. The report comes at the end.")
  const { code, output } = await run("wine", [exe, ...args], cwd)
  process.stdout.write(output)
  return code
}
