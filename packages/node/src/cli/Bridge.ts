/** `bridge`: stands in front of a server, or of every server in a host's file, and speaks every revision for it. */
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import type * as Scope from "effect/Scope"
import { Bridge, ConnectionFailed, Fleet, type Server } from "mcp-negotiate"
import * as Access from "./Access.ts"
import * as Arguments from "./Arguments.ts"
import * as Connect from "./Connect.ts"
import * as Endpoint from "./Endpoint.ts"
import * as Journal from "./Journal.ts"
import * as Listen from "./Listen.ts"
import * as Members from "./Members.ts"
import * as Metrics from "./Metrics.ts"
import type { Program } from "./Program.ts"
import * as Reach from "./Reach.ts"
import * as Target from "./Target.ts"
import * as Terminal from "./Terminal.ts"
import * as Token from "./Token.ts"

export const usage = "[options] <URL | -- command args… | --config FILE [--server NAME]>"

export const flags = {
  ...Target.flags,
  config: { value: "FILE", help: "Serve each server of a host's configuration at /NAME/mcp" },
  ...Listen.flags,
  ...Token.flags,
  ...Journal.flags,
  record: Connect.flags.record,
  pool: { value: "COUNT", help: "Connections in which modern HTTP clients take turns to be asked (default 4)" },
  connections: { value: "COUNT", help: "Connections to each server, or processes of it (default 64)" },
  "input-timeout": { value: "SECONDS", help: "How long a client has to answer a question (default 300)" },
  mode: Connect.flags.mode,
  timeout: { value: "SECONDS", help: "Give up on a negotiation or a call after this long" },
  "probe-timeout": Connect.flags["probe-timeout"],
  cache: Connect.flags.cache,
  ...Access.flags
} satisfies Arguments.Flags

export const wordsBeforeTarget = 0

const count = (args: Arguments.Arguments, name: string): number | undefined => {
  const value = Arguments.text(args, name)
  if (value === undefined) return undefined
  if (/^\d{1,9}$/.test(value) && Number(value) > 0) return Number(value)
  throw new Arguments.UsageError(`--${name} must be a whole number above zero, not ${Arguments.show(value)}.`)
}

type Bridged = Effect.Effect<Server.Server, ConnectionFailed, Scope.Scope>

export const run = (args: Arguments.Arguments): Program => {
  const listener = Listen.parse(args)
  const authenticate = Token.parse(args, listener?.host)
  const { options: upstream, cache, recorder } = Connect.parseOptions(args)
  const format = Arguments.choice(args, "log", Journal.formats)
  const options = {
    upstream,
    limits: Endpoint.limitsOf(args),
    pool: count(args, "pool"),
    connections: count(args, "connections"),
    inputTimeout: Arguments.milliseconds(args, "input-timeout")
  }
  const [file, name] = [Arguments.text(args, "config"), Arguments.text(args, "server")]
  const metrics = listener && Metrics.make()

  const bridgeOf = (
    member: Members.Member,
    transport: ReturnType<typeof Reach.transport>,
    column: Journal.Column | undefined
  ): Bridged => {
    const observers = [metrics?.of(member.name), column?.activity].filter((one) => one !== undefined)
    const bridge = Bridge.make({
      ...options,
      wrap: recorder && "target" in member ? (own) => recorder(own, member.target, file && member.name) : undefined,
      observe: observers.length === 0 ? undefined : (activity) => observers.forEach((observer) => observer(activity))
    })
    const made = Reach.using(transport, Connect.cached(bridge, cache))
    return column === undefined ? made : Effect.provide(made, Logger.layer([column.logger]))
  }

  const serve = (on: Listen.Listener, servers: Record<string, Bridged>, paths?: ReadonlyArray<string>): Program =>
    Effect.flatMap(Fleet.make({ servers, memoryBytes: options.limits.memoryBytes, metrics: metrics?.page }), (fleet) =>
      Listen.onHttp(fleet, { ...on, authenticate, acceptWhileDraining: true }, paths)
    )

  const one = Effect.fnUntraced(function* (target: Target.Target) {
    const member = { _tag: "Server", name: name ?? "default", target } as const
    const column = format && (yield* Journal.make(format))(member)
    // A host keeps a server's stderr as its log, which must not be lost by putting the bridge between them.
    const bridge = bridgeOf(
      member,
      Reach.transport(target, column?.stderr ?? (() => ({ write: Terminal.passOn }))),
      column
    )
    if (listener === undefined) return yield* Effect.flatMap(bridge, Listen.onStdio)
    // The server starts with its first client. Whoever sets up a listener has left by then, so they are told now.
    const message = yield* Members.problemOf(member)
    return yield* message === undefined ? serve(listener, { "": bridge }) : new ConnectionFailed({ message, trace: [] })
  })

  const many = Effect.fnUntraced(function* (on: Listen.Listener, members: ReadonlyArray<Members.Member>) {
    // Even with no --log, each warning and each line of a server's own log must say whose it is.
    const journal = yield* Journal.make(format)
    const servers = new Map<string, Bridged>()
    for (const member of members) {
      const [column, hasPath] = [journal(member), Members.hasPath(member, on.path)]
      const problem = hasPath ? yield* Members.problemOf(member) : "Its name cannot be its path here. Rename it."
      if (problem !== undefined) column.warning(problem)
      if (hasPath) servers.set(member.name, bridgeOf(member, Members.transportOf(member, column.stderr), column))
    }
    const paths = [...servers.keys()].map((name) => Fleet.pathOf(name, on.path))
    return yield* serve(on, Object.fromEntries(servers), paths)
  })

  if (file === undefined || name !== undefined) return one(Target.parse(args))
  if (listener !== undefined) return many(listener, Members.read(file, args, listener))
  throw new Arguments.UsageError("--config needs --listen to serve all of its servers, or --server NAME to serve one.")
}
