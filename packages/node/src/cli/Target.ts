/** The server that a command talks to: read from the command line, and reached through a transport. */
import { existsSync } from "node:fs"
import * as Effect from "effect/Effect"
import { ConnectionFailed, type StreamTransport, Transport } from "mcp-negotiate"
import type { Options } from "../oauth/Options.ts"
import { isLoopback } from "../transports/Loopback.ts"
import * as Access from "./Access.ts"
import { type Arguments, type Flags, show, text, UsageError } from "./Arguments.ts"
import * as HostConfig from "./HostConfig.ts"
import type { Variables } from "./Variables.ts"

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

/** Where one process's own log goes. */
export interface Stderr {
  readonly write: (text: string) => void
  readonly end?: () => void
}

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
    throw new UsageError("Give credentials as --header 'Authorization: …', not in the URL.")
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
        "--scope takes one word, and the URL is another. Quote several scopes: --scope 'read write'."
      )
    }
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

/** How the library reaches a URL for us. */
export const optionsOf = ({ headers, headerCommand, login }: Remote): Options => ({
  headers:
    headerCommand === undefined
      ? headers
      : async (signal) => ({ ...headers, ...(await (await import("./HeaderCommand.ts")).run(headerCommand, signal)) }),
  login,
  proxy: "env"
})

/** Every socket has the same host in its URL, so a login that is stored for that URL is some other server's. */
const remote = async (target: Remote): Promise<Transport> => {
  const [{ url, socketPath }, options] = [target, optionsOf(target)]
  return socketPath === undefined
    ? (await import("../oauth/OAuth.ts")).make(url, options)
    : (await import("../transports/LocalHttpTransport.ts")).make(socketPath, url, options.headers)
}

const local = async (
  { command, args, env = {}, cwd, defaults = {} }: Command,
  stderr?: () => Stderr
): Promise<Transport> => {
  const ChildProcessTransport = await import("../transports/ChildProcessTransport.ts")
  const unset = Object.entries(defaults).filter(([name]) => process.env[name] === undefined)
  const logging = (log?: Stderr): StreamTransport =>
    ChildProcessTransport.make(command, args, {
      env: { ...Object.fromEntries(unset), ...env },
      cwd,
      stderr: log?.write
    })
  const made = logging()
  const ownLog = Effect.acquireRelease(
    Effect.sync(() => stderr?.()),
    (log) => Effect.sync(() => log?.end?.())
  )
  return {
    ...made,
    // Two entries may differ in nothing else, and must not share a verdict.
    key: Object.keys(env).length === 0 ? made.key : JSON.stringify([made.key, env]),
    open: (limits) => Effect.flatMap(ownLog, (log) => logging(log).open(limits))
  }
}

/** The transport to a target, with nothing run yet. Only the kind that is needed is loaded. */
export const untried = (target: Target, stderr?: () => Stderr): Effect.Effect<Transport> =>
  Effect.promise(() => ("url" in target ? remote(target) : local(target, stderr)))

/** The same, once its header command has run. A bridge would otherwise learn of a broken one from its first client. */
export const transport = (target: Target, stderr?: () => Stderr): Effect.Effect<Transport, ConnectionFailed> =>
  Effect.tap(untried(target, stderr), ({ renewable }) =>
    "url" in target && target.headerCommand !== undefined && renewable !== undefined
      ? Effect.mapError(renewable.current, ({ message }) => new ConnectionFailed({ message, trace: [] }))
      : Effect.void
  )

/** Runs an effect with a transport, on timers that stand still while someone logs in. */
export const using = <A, E, R>(
  made: Effect.Effect<Transport, ConnectionFailed>,
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, E | ConnectionFailed, Exclude<R, Transport>> =>
  Effect.flatMap(made, (transport) =>
    Effect.provideService(transport.renewable?.untimed(effect) ?? effect, Transport, transport)
  )
