/** `bridge`: stands in front of a server, and speaks every revision for it. */
import { createHash, timingSafeEqual } from "node:crypto"
import * as Effect from "effect/Effect"
import { Bridge, ConnectionFailed, type HttpOptions, type Transport } from "mcp-negotiate"
import * as Access from "./Access.ts"
import * as Arguments from "./Arguments.ts"
import * as Connect from "./Connect.ts"
import * as Listen from "./Listen.ts"
import type { Program } from "./Program.ts"
import * as Target from "./Target.ts"
import * as Terminal from "./Terminal.ts"

const variable = "MCP_NEGOTIATE_TOKEN"

export const usage = Connect.usage

export const flags = {
  ...Target.flags,
  ...Listen.flags,
  "no-auth": { help: `Listen beyond loopback with no bearer token in ${variable}` },
  pool: { value: "COUNT", help: "Connections in which modern HTTP clients take turns to be asked (default 4)" },
  connections: { value: "COUNT", help: "Connections to the server, or processes of it, in all (default 64)" },
  "input-timeout": { value: "SECONDS", help: "How long a client has to answer a question (default 300)" },
  mode: Connect.flags.mode,
  timeout: { value: "SECONDS", help: "Give up on a negotiation or a call after this long" },
  "probe-timeout": Connect.flags["probe-timeout"],
  cache: Connect.flags.cache,
  record: Connect.flags.record,
  ...Access.flags
} satisfies Arguments.Flags

export const wordsBeforeTarget = 0

const count = (args: Arguments.Arguments, name: string): number | undefined => {
  const value = Arguments.text(args, name)
  if (value === undefined) return undefined
  if (/^\d{1,9}$/.test(value) && Number(value) > 0) return Number(value)
  throw new Arguments.UsageError(`--${name} must be a whole number above zero, not ${Arguments.show(value)}.`)
}

const digest = (text: string): Buffer => createHash("sha256").update(text).digest()

const bearer = (token: string): HttpOptions["authenticate"] => {
  const expected = digest(token)
  const denial = { status: 401, message: "This bridge needs its bearer token.", challenge: "Bearer" }
  return ({ authorization = "" }) => {
    const [, shown = ""] = /^Bearer +(.*)$/i.exec(authorization) ?? []
    return timingSafeEqual(digest(shown), expected) ? Effect.undefined : Effect.fail(denial)
  }
}

const guardOf = (args: Arguments.Arguments, address: Listen.Address | undefined): HttpOptions => {
  const token = process.env[variable]?.trim().replace(/^Bearer +/i, "")
  // The server inherits the environment, and this is the clients' credential.
  delete process.env[variable]
  const open = args.options.has("no-auth")
  if (address === undefined) {
    if (open) throw new Arguments.UsageError("--no-auth needs --listen.")
    return {}
  }
  if (token) {
    if (open) throw new Arguments.UsageError(`--no-auth is given and ${variable} is set. Choose one.`)
    if (/[^!-~]/.test(token)) throw new Arguments.UsageError(`${variable} holds a space or a character outside ASCII.`)
    return { authenticate: bearer(token) }
  }
  if (open || /^(localhost|127(\.\d{1,3}){3}|::1)$/i.test(address.host)) return {}
  throw new Arguments.UsageError(
    `Anyone who can reach ${address.host} could use the server. Set ${variable} to a bearer token that clients must send, or give --no-auth.`
  )
}

/** The server starts with its first client. Whoever sets up a listener has left by then, so they are told now. */
const checkCommand = Effect.fnUntraced(function* (command: string) {
  const ProcessTree = yield* Effect.promise(() => import("../transports/ProcessTree.ts"))
  const why = ProcessTree.whyMissing(command)
  if (why !== undefined)
    return yield* new ConnectionFailed({ message: `The server cannot be started: ${why}.`, trace: [] })
})

export const run = (args: Arguments.Arguments): Program => {
  const address = Listen.parse(args)
  const { target, options: upstream, cache, recorder } = Connect.parse(args)
  const guard = guardOf(args, address)
  const options = {
    upstream,
    wrap: recorder && ((transport: Transport) => recorder(transport, target, Arguments.text(args, "server"))),
    pool: count(args, "pool"),
    connections: count(args, "connections"),
    inputTimeout: Arguments.milliseconds(args, "input-timeout")
  }
  // A host keeps a server's stderr as its log, which must not be lost by putting the bridge between them.
  const transport = Target.transport(target, Terminal.passOn)
  const bridge = Target.using(transport, Connect.cached(Bridge.make(options), cache))
  const checked = address !== undefined && "command" in target ? checkCommand(target.command) : Effect.void
  return Effect.flatMap(Effect.andThen(checked, bridge), (server) => Listen.serve(server, address, guard))
}
