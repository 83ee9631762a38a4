/** Logins in a folder that only its owner can read, with one file for each. Any number of processes may share it. */
import { homedir } from "node:os"
import { isAbsolute, join } from "node:path"
import { files } from "../Builtins.ts"
import type { Store } from "../oauth/Options.ts"
import * as FileLock from "./FileLock.ts"
import { patiently, replace, unless } from "./Files.ts"

const usualFolder = (): string => {
  const { XDG_STATE_HOME = "", LOCALAPPDATA } = process.env
  // No shell expands the tilde in a host's configuration. Any other relative path is void by the XDG specification.
  const named = XDG_STATE_HOME.trim().replace(/^~(?=[/\\]|$)/, homedir)
  if (isAbsolute(named)) return named
  if (process.platform === "win32") return LOCALAPPDATA ?? join(homedir(), "AppData", "Local")
  return join(homedir(), process.platform === "darwin" ? "Library/Application Support" : ".local/state")
}

/** The store in a folder. Default: `mcp-negotiate` under `XDG_STATE_HOME`, or under the platform's usual folder. */
export const make = (folder?: string): Store => {
  const pathOf = (name: string): string => join(folder ?? join(usualFolder(), "mcp-negotiate"), name)
  const prepared = async (name: string): Promise<string> => {
    try {
      await files().mkdir(pathOf(""), { recursive: true, mode: 0o700 })
      await files().access(pathOf(""), files().constants.W_OK)
    } catch (cause) {
      const advice = folder === undefined ? " Set XDG_STATE_HOME to a folder of your own." : ""
      throw new Error(`Logins cannot be kept in ${pathOf("")} (${(cause as NodeJS.ErrnoException).code}).${advice}`, {
        cause
      })
    }
    return pathOf(name)
  }
  return {
    get: (key) => patiently(() => files().readFile(pathOf(`${key}.json`), "utf8")).catch(unless("ENOENT")),
    set: async (key, text) => replace(await prepared(`${key}.json`), text, { flush: true }),
    remove: (key) => patiently(() => files().rm(pathOf(`${key}.json`), { force: true })),
    lock: async (name, work, signal) => FileLock.hold(await prepared(`${name}.lock`), work, signal)
  }
}
