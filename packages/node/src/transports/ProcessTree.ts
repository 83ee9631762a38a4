/** A child process together with its descendants, which is where the server is when `npx` or `sh` started it. */
import type { ChildProcessWithoutNullStreams } from "node:child_process"
import { resolve as resolvePath } from "node:path"
import * as Builtins from "../Builtins.ts"
import * as Environment from "../Environment.ts"
import { within } from "../Grace.ts"
import * as Taskkill from "./Taskkill.ts"

export interface ProcessTree {
  readonly root: ChildProcessWithoutNullStreams
  /** Ends stdin, then sends SIGTERM, then SIGKILL, and resolves when the tree is gone. It runs once. */
  readonly stop: () => Promise<void>
}

interface Group {
  readonly signal: (signal: "SIGTERM" | "SIGKILL") => void
  readonly release: () => void
}

export const signalGroup = (pid: number, signal: "SIGTERM" | "SIGKILL"): void => {
  try {
    process.kill(-pid, signal)
  } catch {
    // The group is empty already.
  }
}

// A group of its own does not get the terminal's Ctrl-C, and a library should not take over the program's signals.
// So a watcher waits for this process's end of a pipe to close, as it does however we end, even by SIGKILL.
const watch = 'read _; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1"'

const posixGroup = (pid: number): Group => {
  const watcher = Builtins.childProcess().spawn("/bin/sh", ["-c", watch, "mcp-negotiate-watcher", String(pid)], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"]
  })
  // On an image with no shell, the end of stdin is still the server's signal to exit.
  watcher.on("error", () => {})
  return {
    signal: (signal) => signalGroup(pid, signal),
    release: () => void watcher.kill("SIGKILL")
  }
}

const windowsGroup = (root: ChildProcessWithoutNullStreams): Group => {
  const signal = (): void => Taskkill.endTree(root)
  process.on("exit", signal)
  return { signal, release: () => void process.off("exit", signal) }
}

const isFolder = (path: string): boolean => Builtins.fs().existsSync(`${path}/`)

/** Node's own message may quote an argument or a variable, and either may be a credential. */
export const whyNotStarted = (command: string, cwd: string, error: unknown): string => {
  const { code } = error as NodeJS.ErrnoException
  const name = `the command ${JSON.stringify(command)}`
  if (!isFolder(cwd)) return `the working directory ${JSON.stringify(cwd)} does not exist`
  switch (code) {
    case "ENOENT":
      return `${name} was not found${/\s/.test(command) ? " (no shell runs it, so give its arguments separately)" : ""}`
    case "EACCES":
      return `${name} is not executable`
    case "LINE_BREAK":
      return `${name} is run by cmd.exe, which cannot take the line break in one of its arguments`
    default:
      return `${name} could not be started${code === undefined ? "" : ` (${code})`}`
  }
}

/** Why a command could not start, as far as can be told without starting it. `env` is added to this process's. */
export const whyMissing = async (
  command: string,
  { cwd = ".", env: added }: { readonly cwd?: string; readonly env?: Environment.Variables }
): Promise<string | undefined> => {
  const env = Environment.merge(process.env, added)
  const file = /[/\\]/.test(command) ? resolvePath(cwd, command) : undefined
  const exists =
    process.platform === "win32"
      ? (await import("./WindowsCommand.ts")).exists(command, { cwd: resolvePath(cwd), env })
      : (await import("which")).default.sync(file ?? command, { nothrow: true, path: env.PATH }) !== null
  if (isFolder(cwd) && exists) return undefined
  return whyNotStarted(command, cwd, {
    code: file !== undefined && Builtins.fs().existsSync(file) ? "EACCES" : "ENOENT"
  })
}

/** Rejects with Node's error if the command does not start. */
export const start = async (
  command: string,
  args: ReadonlyArray<string>,
  { cwd, env, graceMs }: { readonly cwd: string; readonly env: NodeJS.ProcessEnv; readonly graceMs: number }
): Promise<ProcessTree> => {
  const windows = process.platform === "win32"
  const root = windows
    ? (await import("./WindowsCommand.ts")).start(command, args, { cwd, env })
    : Builtins.childProcess().spawn(command, args, { cwd, env, detached: true })
  const failed = new Promise<Error>((resolve) => root.on("error", resolve))
  if (root.pid === undefined) throw await failed

  const group = windows ? windowsGroup(root) : posixGroup(root.pid)
  const exited = Promise.race([failed, new Promise((resolve) => root.once("exit", resolve))])
  // The pipes close when the last descendant that holds them is gone.
  const closed = new Promise((resolve) => root.once("close", resolve))

  const stop = async (): Promise<void> => {
    root.stdin.end()
    await within(graceMs, exited)
    group.signal("SIGTERM")
    await within(graceMs, closed)
    group.signal("SIGKILL")
    await within(Math.max(graceMs, 1000), closed)
    group.release()
    for (const pipe of [root.stdin, root.stdout, root.stderr]) pipe.destroy()
  }
  let stopping: Promise<void> | undefined
  return { root, stop: () => (stopping ??= stop()) }
}
