/** Where a command that is a server listens: stdio, or HTTP with `--listen`. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Fleet, Server, TransportError } from "mcp-negotiate"
import type * as HttpListener from "../listeners/HttpListener.ts"
import * as Arguments from "./Arguments.ts"
import * as Endpoint from "./Endpoint.ts"
import { note, type Program } from "./Program.ts"

export const flags = {
  listen: { value: "HOST:PORT", help: "Serve HTTP instead of stdio. A port alone means loopback" },
  ...Endpoint.httpFlags,
  ...Endpoint.limitFlags
} satisfies Arguments.Flags

export interface Listener extends HttpListener.Options {
  readonly host: string
}

/** Reads `--listen` as `8080`, `:8080`, `localhost:8080`, `[::1]:0` or the URL that results. Throws `UsageError`. */
export const parse = (args: Arguments.Arguments): Listener | undefined => {
  const text = Arguments.text(args, "listen")
  if (text === undefined) {
    const stray = Object.keys(Endpoint.httpFlags).find((name) => args.options.has(name))
    if (stray !== undefined) throw new Arguments.UsageError(`--${stray} needs --listen.`)
    return undefined
  }
  const [, name, ipv6, port] =
    /^(?:http:\/\/)?(?:(?:([\w.-]+)|\[([\da-f:.]+)\])?:)?(\d+)(?:\/|\/mcp)?$/i.exec(text) ?? []
  const host = name ?? ipv6 ?? "127.0.0.1"
  if (Number(port) <= 65535) return { host, port: Number(port), ...Endpoint.httpOf(args, host) }
  throw new Arguments.UsageError(
    `--listen needs a port from 0 to 65535, as in 8080, 127.0.0.1:8080 or [::1]:8080, not ${Arguments.show(text)}.`
  )
}

/** Serves stdio until its end. */
export const onStdio = (server: Server.Server): Program =>
  Effect.gen(function* () {
    const StdioTransport = yield* Effect.promise(() => import("../transports/StdioTransport.ts"))
    if (process.stdin.isTTY) yield* note("Serving MCP on stdio, one JSON message a line. --listen PORT serves HTTP.")
    return yield* Effect.provide(server.serve, StdioTransport.layer)
  })

/** Serves HTTP until a signal. If it is given the paths of several servers, it names the root and then each of them. */
export const onHttp = Effect.fnUntraced(function* (
  server: Fleet.Fleet,
  listener: Listener,
  paths?: ReadonlyArray<string>
): Effect.fn.Return<never, TransportError, Scope.Scope> {
  const HttpListener = yield* Effect.promise(() => import("../listeners/HttpListener.ts"))
  const { url } = yield* HttpListener.listen(server, listener)
  yield* note(`Listening on ${paths === undefined ? url : [new URL(url).origin, ...paths].join("\n  ")}`)
  return yield* Effect.never
})
