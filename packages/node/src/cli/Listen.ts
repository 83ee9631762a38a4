/** Where a command that is a server listens: stdio, or HTTP with `--listen`. */
import * as Effect from "effect/Effect"
import type { HttpOptions, Server } from "mcp-negotiate"
import * as Arguments from "./Arguments.ts"
import { note, type Program } from "./Program.ts"

export const flags = {
  listen: { value: "HOST:PORT", help: "Serve HTTP at /mcp instead of stdio. A port alone means loopback" }
} satisfies Arguments.Flags

export interface Address {
  readonly host: string
  readonly port: number
}

/** Reads `--listen`: `8080`, `:8080`, `localhost:8080`, `[::1]:0`, or the URL that results. Throws `UsageError`. */
export const parse = (args: Arguments.Arguments): Address | undefined => {
  const text = Arguments.text(args, "listen")
  if (text === undefined) return undefined
  const [, name, ipv6, port] =
    /^(?:http:\/\/)?(?:(?:([\w.-]+)|\[([\da-f:.]+)\])?:)?(\d+)(?:\/|\/mcp)?$/i.exec(text) ?? []
  if (Number(port) <= 65535) return { host: name ?? ipv6 ?? "127.0.0.1", port: Number(port) }
  throw new Arguments.UsageError(
    `--listen needs a port from 0 to 65535, as in 8080, 127.0.0.1:8080 or [::1]:8080, not ${Arguments.show(text)}.`
  )
}

/** Serves stdio until its end, or HTTP until a signal. */
export const serve = (server: Server.Server, address: Address | undefined, options?: HttpOptions): Program =>
  Effect.gen(function* () {
    if (address === undefined) {
      const StdioTransport = yield* Effect.promise(() => import("../transports/StdioTransport.ts"))
      if (process.stdin.isTTY) yield* note("Serving MCP on stdio, one JSON message a line. --listen PORT serves HTTP.")
      return yield* Effect.provide(server.serve, StdioTransport.layer)
    }
    const HttpListener = yield* Effect.promise(() => import("../listeners/HttpListener.ts"))
    const { url } = yield* HttpListener.listen(server, { ...options, ...address })
    yield* note(`Listening on ${url}`)
    return yield* Effect.never
  })
