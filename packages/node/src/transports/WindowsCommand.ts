/** Finds and starts a command on Windows, where all but an executable must be run through `cmd.exe`. */
import crossSpawn from "cross-spawn"
import type { ChildProcessWithoutNullStreams, SpawnOptions } from "node:child_process"
import * as Keeper from "./Keeper.ts"

interface Parsed extends Keeper.Launch {
  /** Where the command was found. */
  readonly file: string | undefined
}

// The package exports this for those who spawn by themselves, but its types leave it out.
const { _parse: parse } = crossSpawn as typeof crossSpawn & {
  readonly _parse: (command: string, args: ReadonlyArray<string>, options: SpawnOptions) => Parsed
}

const hasLineBreak = (word: string): boolean => /[\r\n]/.test(word)

export const exists = (command: string, options: SpawnOptions): boolean =>
  !hasLineBreak(command) && parse(command, [], options).file !== undefined

const parsed = (command: string, args: ReadonlyArray<string>, options: SpawnOptions): Parsed => {
  try {
    return parse(command, args, options)
  } catch (cause) {
    if (![command, ...args].some(hasLineBreak)) throw cause
    const code = exists(command, options) ? "LINE_BREAK" : "ENOENT"
    throw Object.assign(new Error("cmd.exe cannot take a line break.", { cause }), { code })
  }
}

export const start = (
  command: string,
  args: ReadonlyArray<string>,
  { cwd, env }: { readonly cwd: string; readonly env: NodeJS.ProcessEnv }
): ChildProcessWithoutNullStreams => {
  const options = { cwd, env, windowsHide: true }
  const launch = parsed(command, args, options)
  const isInterpreted = launch.file !== undefined && /(^|[/\\])cmd(\.exe)?$/i.test(launch.command)
  return isInterpreted && Keeper.isAvailable()
    ? Keeper.start(launch)
    : (crossSpawn(command, args, options) as ChildProcessWithoutNullStreams)
}
