/** The server that a command talks to: read from the command line, and reached through a transport. */
import { existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import type { Transport } from "mcp-negotiate"
import { type Arguments, show, UsageError } from "./Arguments.ts"

export type Target =
  | { readonly url: URL; readonly headers: Readonly<Record<string, string>> }
  | { readonly command: string; readonly args: ReadonlyArray<string> }

export const hasScheme = /^[a-z][a-z\d+.-]*:\/\//i
const loopback = /^(localhost|.*\.localhost|127(\.\d+){3}|0\.0\.0\.0|\[::1?\])$/

/** Tells `localhost:3000/mcp` and `example.com` from `node`, `server.py` and `./server`. */
const namesHost = (word: string): boolean =>
  /^(localhost|\[[\da-f:.]+\]|[\w-]+(\.[\w-]+)+|[\w-]+(?=:\d))(:\d+)?([/?]\S*)?$/i.test(word) &&
  !/^[^/]*\.([cm]?[jt]s|py|rb|sh|exe|cmd|bat|jar)$/i.test(word) &&
  !existsSync(word)

/** Without a scheme, only loopback is taken to be plain HTTP: a guess must not send a credential in the clear. */
const urlOf = (word: string): URL => {
  const typed = hasScheme.test(word) ? word : `http://${word}`
  if (!URL.canParse(typed)) throw new UsageError(`${show(word)} is not a valid URL.`)
  const url = new URL(typed)
  if (!["http:", "https:"].includes(url.protocol)) {
    throw new UsageError(`The URL must start with http:// or https://, not ${url.protocol}//.`)
  }
  if (url.username !== "" || url.password !== "") {
    throw new UsageError("Give credentials as --header 'Authorization: …', not in the URL.")
  }
  return typed === word || loopback.test(url.hostname) ? url : new URL(`https://${word}`)
}

/** No message here repeats what was typed, because a header is most often a credential. */
const headersOf = (lines: ReadonlyArray<string>): Record<string, string> => {
  const headers = new Map<string, string>()
  for (const line of lines) {
    const [, name, value] = /^([\w!#$%&'*+.^`|~-]+)\s*:\s*(.*)$/s.exec(line.trim()) ?? []
    if (name === undefined) throw new UsageError("--header needs a name, a colon and a value: --header 'Name: value'.")
    if (!value) throw new UsageError(`The header ${name} has no value. Quote all of it: --header '${name}: value'.`)
    if (/[^\t -~]/.test(value)) {
      throw new UsageError(`The value of the header ${name} holds a line break or a character outside ASCII.`)
    }
    const earlier = headers.get(name.toLowerCase())
    headers.set(name.toLowerCase(), earlier === undefined ? value : `${earlier}, ${value}`)
  }
  return Object.fromEntries(headers)
}

/** The words after `--`. Throws `UsageError`. */
export const commandOf = (command: string, args: ReadonlyArray<string>): Extract<Target, { command: string }> => {
  if (args.length === 0 && /^[^/\\]*\s/.test(command)) {
    throw new UsageError(`No shell splits ${show(command)}. Remove the quotes around the command and its arguments.`)
  }
  return { command, args }
}

/** Reads the target and its `--header` options. Throws `UsageError`. */
export const parse = ({ options, target, command: after = [] }: Arguments): Target => {
  const headers = headersOf(options.get("header") ?? [])
  const [command = "", ...args] = after
  // A URL after `--` can only be meant as a URL.
  const words = hasScheme.test(command) ? [...target, ...after] : target
  const [word, extra] = words.map((word) => word.trim())
  if (word !== undefined) {
    if (options.has("header") && (extra !== undefined || !(hasScheme.test(word) || namesHost(word)))) {
      throw new UsageError("--header needs one URL beside it. Quote each header whole: --header 'Name: two words'.")
    }
    if (command !== "" && words === target) {
      throw new UsageError(`Unexpected argument ${show(word)} before --. Give a URL or a command, not both.`)
    }
    if (!hasScheme.test(word) && !namesHost(word)) {
      throw new UsageError(
        `${show(word)} is not a URL. To start a server, put -- before its command: -- node server.js`
      )
    }
    if (extra !== undefined) throw new UsageError(`Unexpected argument ${show(extra)} after the URL.`)
    return { url: urlOf(word), headers }
  }
  if (command === "") throw new UsageError("Name a server: a URL, or -- and the command that starts it.")
  if (options.has("header")) throw new UsageError("--header needs a URL. A command gets the environment instead.")
  return commandOf(command, args)
}

/** The target in a message. Its query and arguments are left out, since they may hold a credential. */
export const describe = (target: Target): string =>
  "url" in target ? target.url.origin + target.url.pathname : target.command

/** The transport to a target. Only the kind that is needed is loaded. */
export const transport = (target: Target, stderr?: (text: string) => void): Effect.Effect<Transport> =>
  Effect.promise(async () =>
    "url" in target
      ? (await import("../transports/NodeHttpTransport.ts")).make(target.url, { headers: target.headers })
      : (await import("../transports/ChildProcessTransport.ts")).make(target.command, target.args, { stderr })
  )
