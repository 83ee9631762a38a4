/** Ends a process and those below it on Windows, which has no process groups. */
import type { ChildProcess } from "node:child_process"
import { win32 } from "node:path"
import * as Builtins from "../Builtins.ts"

/** In full, because Windows would look in the current folder first. */
export const path = (): string => win32.join(process.env.SystemRoot ?? "C:\\Windows", "System32", "taskkill.exe")

/** It follows parents that still run, so it cannot reach what an exited process has left. */
export const endTree = (root: ChildProcess): void => {
  // Node holds a handle until it reports the exit. After that, Windows may give the id to another process.
  if (root.pid === undefined || root.exitCode !== null || root.signalCode !== null) return
  const { status } = Builtins.childProcess().spawnSync(path(), ["/pid", String(root.pid), "/T", "/F"], {
    stdio: "ignore",
    windowsHide: true
  })
  if (status !== 0) root.kill()
}
