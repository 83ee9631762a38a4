/** A server of the Promise API on a route of an application's own HTTP server. */
import * as Effect from "effect/Effect"
import * as Logger from "effect/Logger"
import type * as Scope from "effect/Scope"
import { type Fleet, type HttpOptions, JsonRpc, Log, type Mcp } from "mcp-negotiate"
import type { IncomingMessage, ServerResponse } from "node:http"
import * as Binding from "./Binding.ts"
import * as ParsedBody from "./ParsedBody.ts"
import * as RequestListener from "./RequestListener.ts"

/** The responses that are under way, each with the promise of its end. */
type Open = Map<ServerResponse, Promise<void>>

const report = (line: Effect.Effect<void>): void =>
  void Effect.runFork(Effect.provideService(line, Logger.LogToStderr, true))

/** A listener that binds nothing. When the server closes, it ends its own responses and leaves the port to its owner. */
const attach = Effect.fnUntraced(function* (
  server: Fleet.Fleet,
  { grace, ...http }: HttpOptions & Binding.Shutdown,
  open: Open
): Effect.fn.Return<RequestListener.Listener, never, Scope.Scope> {
  const answered = Effect.promise(() => Promise.all(open.values()))
  const cutOff = Effect.sync(() => open.forEach((_, response) => response.destroy()))
  const draining = Effect.onInterrupt(Effect.asVoid(Effect.andThen(server.drain, answered)), () => cutOff)
  yield* Effect.addFinalizer(() => Binding.gracefully(draining, { grace }))
  return RequestListener.make(server.http({ ...http, path: "any" }), Effect.runForkWith(yield* Effect.context()))
})

const refusing =
  (status: number, message: string): RequestListener.Listener =>
  (request, response) => {
    request.resume()
    if (!response.headersSent) response.writeHead(status, { "content-type": "application/json" })
    response.end(JSON.stringify({ jsonrpc: "2.0", id: null, error: { code: JsonRpc.Code.InternalError, message } }))
  }

const notRunning = (cause: unknown): RequestListener.Listener => {
  if ((cause as NodeJS.ErrnoException | undefined)?.code === "ERR_SERVER_NOT_RUNNING") {
    return refusing(503, "The server has been closed.")
  }
  // The cause is the program's own and may hold secrets, so clients are not told it.
  report(Log.error("A mounted server could not start.", cause))
  return refusing(500, "The server could not start; its log has the cause.")
}

const lostBody =
  "A request's body was read before it reached the mounted server. Pass the parsed body as the handler's third argument."

/**
 * Starts an `Mcp.server` or an `Sdk.server`, and gives it as a handler for Express, Fastify or `node:http`. The handler
 * serves whatever path is routed to it. A body that has been parsed already is its third argument, or else
 * `request.body`. Its promise resolves when the response is over, and never rejects.
 */
export const mount = (
  server: Pick<Mcp.Server, "listen">
): ((request: IncomingMessage, response: ServerResponse, parsedBody?: unknown) => Promise<void>) => {
  const open: Open = new Map()
  let ready: RequestListener.Listener | undefined
  const starting = server
    .listen({ listen: (served, options) => attach(served, options, open) })
    .catch(notRunning)
    .then((listener) => (ready = listener))
  let hasWarned = false

  return (request, response, parsedBody) => {
    if (response.destroyed) return Promise.resolve()
    const over = new Promise<void>((resolve) =>
      response.once("close", () => {
        open.delete(response)
        resolve()
      })
    )
    open.set(response, over)
    // Express cuts a router's prefix from `url`, and the URLs that a client is sent to need it.
    const { originalUrl: url = request.url } = request as { originalUrl?: string }
    const parsed = ParsedBody.of(request, parsedBody)
    if (!hasWarned && parsed !== undefined && parsed.body === undefined && request.readableDidRead) {
      hasWarned = true
      report(Log.warning(lostBody))
    }
    RequestListener.holdBody(request)
    if (ready === undefined) void starting.then((listener) => listener(request, response, { url, parsed }))
    else ready(request, response, { url, parsed })
    return over
  }
}
