/** `--header-command`. No message here repeats the command or its output, because either may hold a credential. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import type { Headers } from "mcp-negotiate"
import { objectIn } from "../Json.ts"

const failure = (problem: string): Error =>
  new Error(`The --header-command ${problem}. Run it yourself to see its output.`)

const longestOutput = 1024 * 1024

const headersIn = (output: string): Headers => {
  const printed = objectIn(output.trim())
  const entries = printed && Object.entries(printed)
  if (!entries?.every(([, text]) => typeof text === "string")) {
    throw failure(`must print one JSON object of strings, such as {"Authorization":"Bearer …"}`)
  }
  const headers = entries.map(([name, text]) => [name.trim().toLowerCase(), String(text).trim()] as const)
  if (headers.some(([name, text]) => !/^[\w!#$%&'*+.^`|~-]+$/.test(name) || /[^\t -~]/.test(text))) {
    throw failure("printed a header with a character that HTTP does not allow")
  }
  return Object.fromEntries(headers)
}

/** Runs the command in a shell. It gets none of our streams, which may belong to the protocol. */
export const run = async (command: string, signal: AbortSignal): Promise<Headers> => {
  const child = spawn(command, { shell: true, stdio: ["ignore", "pipe", "ignore"], signal, windowsHide: true })
  let output = ""
  child.stdout.setEncoding("utf8").on("data", (text: string) => {
    if ((output += text).length > longestOutput) child.stdout.destroy()
  })
  const [code, ending] = (await once(child, "close").catch(({ code }: NodeJS.ErrnoException) => {
    throw failure(`could not be run (${code})`)
  })) as [number | null, string | null]
  if (output.length > longestOutput) throw failure("printed more than 1 MiB")
  if (code !== 0) throw failure(code === null ? `was ended by ${ending}` : `exited with code ${code}`)
  return headersIn(output)
}
