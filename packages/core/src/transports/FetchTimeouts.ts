/**
 * Node's `fetch` gives up after five minutes without headers, or on a body that is quiet for as long, and has no option
 * against it. A `dispatcher` of ours could displace the one with which a program reaches its proxy. So the call is left
 * as it is, and the timeouts are cleared on the request that undici announces, whichever dispatcher carries it.
 */
import * as Effect from "effect/Effect"
import { nodeProcess } from "../runtime/NodeProcess.ts"

interface UndiciRequest {
  readonly method: string
  readonly origin: string
  readonly path: string
  headersTimeout: number
  bodyTimeout: number
}

const channel = "undici:request:create"

/** How many exchanges await their headers, by method and URL without the query. */
const waiting = new Map<string, number>()

const onCreate = (message: unknown): void => {
  const { request } = message as { readonly request: UndiciRequest }
  const [path = ""] = request.path.split("?", 1)
  // A request to a forwarding proxy has the whole URL for its path.
  const url = path.startsWith("/") ? request.origin + path : path
  if (waiting.has(`${request.method} ${url}`)) request.headersTimeout = request.bodyTimeout = 0
}

/** Runs `send` so that the request which it makes has no timeout but its caller's. */
export const lift = <A, E, R>(send: Effect.Effect<A, E, R>, method: string, url: URL): Effect.Effect<A, E, R> => {
  const channels = nodeProcess()?.getBuiltinModule("diagnostics_channel")
  if (channels === undefined) return send
  const key = `${method} ${url.origin}${url.pathname}`
  const count = (change: number): Effect.Effect<void> =>
    Effect.sync(() => {
      if (waiting.size === 0) channels.subscribe(channel, onCreate)
      const exchanges = (waiting.get(key) ?? 0) + change
      if (exchanges > 0) waiting.set(key, exchanges)
      else waiting.delete(key)
      if (waiting.size === 0) channels.unsubscribe(channel, onCreate)
    })
  return Effect.acquireUseRelease(
    count(1),
    () => send,
    () => count(-1)
  )
}
