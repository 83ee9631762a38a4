/**
 * A process that stands between us and `cmd.exe`, and ends the whole tree if we are killed.
 *
 * libuv puts each child that is not `detached` in a job that Windows ends with us, but lets grandchildren out of it. So
 * `cmd.exe` would go, and leave the server with no parent to be found by. A watcher at the side, as on POSIX, would
 * know only an id that may have been reused. The keeper is outside the job and is the parent, so its id stays good.
 */
import type { ChildProcessWithoutNullStreams, SpawnOptions } from "node:child_process"
import { win32 } from "node:path"
import * as Builtins from "../Builtins.ts"
import * as Environment from "../Environment.ts"
import * as Taskkill from "./Taskkill.ts"

/** The arguments of `spawn`. */
export interface Launch {
  readonly command: string
  readonly args: ReadonlyArray<string>
  readonly options: SpawnOptions
}

// Text rather than a file, so that it survives a bundler. It hands its pipes on, and no message passes through it.
const source = `
const { spawn, spawnSync } = require("node:child_process")
process.on("uncaughtException", ({ code, name }) => {
  require("node:fs").writeSync(2, "cmd.exe could not be started (" + (code ?? name) + ")")
  process.exit(1)
})
process.once("message", ({ command, args, options, taskkill }) => {
  const child = spawn(command, args, { ...options, stdio: "inherit" }).on("exit", (code) => process.exit(code ?? 1))
  const end = () => {
    spawnSync(taskkill, ["/pid", String(child.pid), "/T", "/F"], { stdio: "ignore", windowsHide: true })
    process.exit(1)
  }
  if (process.connected) process.once("disconnect", end)
  else end()
})`

/** Electron, or a program that was compiled into one file, would start itself again rather than run a script. */
export const isAvailable = (): boolean => /^node(\.exe)?$/i.test(win32.basename(process.execPath))

/** The keeper has the command's pipes and exits with its code. */
export const start = ({ command, args, options }: Launch): ChildProcessWithoutNullStreams => {
  const keeper = Builtins.childProcess().spawn(process.execPath, ["-e", source], {
    env: Environment.merge(process.env, { NODE_OPTIONS: undefined }),
    stdio: ["pipe", "pipe", "pipe", "ipc"],
    detached: true,
    windowsHide: true
  })
  // If this fails the keeper has ended, and its exit says more.
  if (keeper.connected) keeper.send({ command, args, options, taskkill: Taskkill.path() }, () => {})
  return keeper as ChildProcessWithoutNullStreams
}
