/** A command that prints headers. No message here repeats it or its output, because either may hold a credential. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import type { Headers } from "mcp-negotiate"
import { merge, type Variables } from "../Environment.ts"
import { objectIn } from "../Json.ts"
import { signalGroup } from "../transports/ProcessTree.ts"
import { endTree } from "../transports/Taskkill.ts"
import { isHeaderName, isHeaderValue } from "./Access.ts"

export interface HeaderCommand {
  /** The option or the field that gave it, for a message. */
  readonly origin: string
  readonly line: string
  /** How long it may take. Default: no limit. */
  readonly seconds?: number
  readonly cwd?: string
  /** Added to this process's environment. */
  readonly env?: Variables
}

const longestOutput = 1024 * 1024

const headersIn = (output: string, failure: (problem: string) => Error): Headers => {
  const printed = objectIn(output.trim())
  const entries = printed && Object.entries(printed)
  if (!entries?.every(([, text]) => typeof text === "string")) {
    throw failure(`must print one JSON object of strings, such as {"Authorization":"Bearer …"}`)
  }
  const headers = entries.map(([name, text]) => [name.trim().toLowerCase(), String(text).trim()] as const)
  if (headers.some(([name, text]) => !isHeaderName(name) || !isHeaderValue(text))) {
    throw failure("printed a header with a character that HTTP does not allow")
  }
  return Object.fromEntries(headers)
}

/** Runs the command in a shell. It gets none of our streams, which may belong to the protocol. */
export const run = async ({ origin, line, seconds, cwd, env }: HeaderCommand, stop: AbortSignal): Promise<Headers> => {
  const failure = (problem: string): Error => new Error(`The ${origin} ${problem}. Run it yourself to see its output.`)
  const limit = seconds === undefined ? undefined : AbortSignal.timeout(seconds * 1000)
  // One with a time limit asks nothing at the terminal, so it can have a group of its own, and be ended whole.
  const detached = limit !== undefined && process.platform !== "win32"
  const signal = limit ? AbortSignal.any([stop, limit]) : stop
  const child = spawn(line, {
    shell: true,
    cwd,
    env: merge(process.env, env),
    stdio: ["ignore", "pipe", "ignore"],
    detached,
    windowsHide: true
  })
  // A failure to start may be reported after the wait below has been given up.
  child.on("error", () => {})
  const end = (): void => {
    if (process.platform === "win32") endTree(child)
    else if (detached && child.pid !== undefined) signalGroup(child.pid, "SIGKILL")
    else child.kill()
  }
  let output = ""
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    if ((output += text).length > longestOutput) child.stdout.destroy()
  })
  const [code, ending] = (await once(child, "close", { signal }).catch(({ code }: NodeJS.ErrnoException) => {
    // What the shell started may outlive it, and keep the pipe open.
    child.stdout.destroy()
    end()
    throw failure(limit?.aborted ? `did not end within ${seconds} s` : `could not be run (${code})`)
  })) as [number | null, string | null]
  if (output.length > longestOutput) throw failure("printed more than 1 MiB")
  if (code !== 0) throw failure(code === null ? `was ended by ${ending}` : `exited with code ${code}`)
  return headersIn(output, failure)
}
