/** The server that a command talks to, as the command line names it. */
import { existsSync } from "node:fs"
import type { Variables } from "../Environment.ts"
import { isLoopback } from "../transports/Loopback.ts"
import * as Access from "./Access.ts"
import { type Arguments, type Flags, show, text, UsageError } from "./Arguments.ts"
import * as HostConfig from "./HostConfig.ts"

export interface Remote extends Access.Access {
  readonly url: URL
  /** The Unix socket or named pipe to connect to, in place of the URL's host. */
  readonly socketPath?: string
}

export interface Command {
  readonly command: string
  readonly args: ReadonlyArray<string>
  readonly env?: Variables
  readonly cwd?: string
  /** Variables for which the environment has the last word. Unlike those of `env`, none is a credential. */
  readonly defaults?: Variables
}

export type Target = Remote | Command

export const flags = {
  config: { value: "FILE", help: "Take the server from a host's configuration" },
  server: { value: "NAME", help: "The entry of --config to use" }
} satisfies Flags

export const hasScheme = /^[a-z][a-z\d+.-]*:\/\//i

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
    throw new UsageError(`Give credentials as --header "Authorization: …", not in the URL.`)
  }
  return typed === word || isLoopback(url.hostname) ? url : new URL(`https://${word}`)
}

/** The words after `--`. Throws `UsageError`. */
export const commandOf = (command: string, args: ReadonlyArray<string>): Command => {
  if (args.length === 0 && /^[^/\\]*\s/.test(command)) {
    throw new UsageError(`No shell splits ${show(command)}. Remove the quotes around the command and its arguments.`)
  }
  return { command, args }
}

const withoutAccess = (given: Arguments): void => {
  const flag = Access.given(given)
  if (flag !== undefined) throw new UsageError(`--${flag} needs a URL. A command gets the environment instead.`)
}

/** An entry of a host's file. The command line adds to how it is let in. */
const configured = (file: string, given: Arguments): Target => {
  if (given.target.length > 0 || given.command !== undefined) {
    throw new UsageError("--config names the server. Give no URL or command with it, and quote a name that has spaces.")
  }
  const target = HostConfig.pick(file, text(given, "server"))
  if ("command" in target) {
    withoutAccess(given)
    return target
  }
  const { headers, headerCommand = target.headerCommand, login } = Access.parse(given)
  if (login !== undefined && target.socketPath !== undefined) {
    throw new UsageError("A server on a socket has no URL to log in to. Give it a --header instead.")
  }
  return { ...target, headers: { ...target.headers, ...headers }, headerCommand, login }
}

/** Every entry of a host's file, for a command that takes them all. Throws `UsageError`. */
export const entriesOf = (file: string, given: Arguments): ReadonlyArray<HostConfig.Entry> => {
  if (given.target.length > 0 || given.command !== undefined) {
    throw new UsageError("--config names the servers. Give no URL or command with it.")
  }
  const flag = Access.given(given)
  if (flag === undefined) return HostConfig.read(file)
  throw new UsageError(
    `--config names the servers and their headers. Give no --${flag} with it, unless --server picks one of them.`
  )
}

/** Reads the target, and for a URL how to be let in. Throws `UsageError`. */
export const parse = (given: Arguments): Target => {
  const { options, target, command: after = [] } = given
  const file = text(given, "config")
  if (file !== undefined) return configured(file, given)
  if (options.has("server")) throw new UsageError("--server names an entry of a file, so it needs --config FILE.")
  const [command = "", ...args] = after
  // A URL after `--` can only be meant as a URL.
  const words = hasScheme.test(command) ? [...target, ...after] : target
  const [word, extra] = words.map((word) => word.trim())
  if (word !== undefined) {
    const access = Access.parse(given)
    if (options.has("scope") && extra !== undefined) {
      throw new UsageError(
        `--scope takes one word, and the URL is another. Quote several scopes: --scope "read write".`
      )
    }
    if (options.has("header") && (extra !== undefined || !(hasScheme.test(word) || namesHost(word)))) {
      throw new UsageError(`--header needs one URL beside it. Quote each header whole: --header "Name: two words".`)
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
    return { url: urlOf(word), ...access }
  }
  if (command === "") throw new UsageError("Name a server: a URL, or -- and the command that starts it.")
  withoutAccess(given)
  return commandOf(command, args)
}

/** For a command that takes only a URL. Throws `UsageError`. */
export const parseRemote = (args: Arguments): Remote => {
  const words = [...args.target, args.command?.[0] ?? ""].map((word) => word.trim())
  const target = words.some((word) => hasScheme.test(word) || namesHost(word)) ? parse(args) : undefined
  if (target !== undefined && "url" in target) return target
  throw new UsageError("Name a server by its URL, such as https://example.com/mcp.")
}

/** The target in a message. Its query and arguments are left out, since they may hold a credential. */
export const describe = (target: Target): string =>
  "url" in target ? (target.socketPath ?? target.url.origin + target.url.pathname) : target.command
