/** `--header-command`. No message here repeats the command or its output, because either may hold a credential. */
import { exec, type ExecException } from "node:child_process"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type { Headers } from "mcp-negotiate"

const failure = (problem: string): Error =>
  new Error(`The --header-command ${problem}. Run it yourself to see its output.`)

const endOf = ({ code, signal }: ExecException): string =>
  typeof code === "number" ? `exited with code ${code}` : `was ended (${code ?? signal})`

const headersIn = (output: string): Headers => {
  const value = Result.getOrUndefined(Result.try((): unknown => JSON.parse(output.trim())))
  const entries = Predicate.isObject(value) ? Object.entries(value) : undefined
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
export const run = (command: string, signal: AbortSignal): Promise<Headers> =>
  new Promise<string>((resolve, reject) => {
    const options = { signal, windowsHide: true }
    exec(command, options, (error, output) => (error ? reject(failure(endOf(error))) : resolve(output))).stdin?.end()
  }).then(headersIn)
