/** Several servers on one HTTP endpoint and one memory budget, with the two pages that an operator's tools ask for. */
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import * as Acceptance from "../machines/server/Acceptance.ts"
import * as HttpAdmission from "../machines/server/HttpAdmission.ts"
import { limitsOf } from "../protocol/Limits.ts"
import type { HttpEndpoint, HttpOptions, IncomingRequest, Responder } from "../services/HttpEndpoint.ts"
import { readsLate } from "../services/Intake.ts"
import type { Server } from "./Api.ts"
import * as Authorization from "./Authorization.ts"
import * as Budget from "./Budget.ts"
import * as OriginGuard from "./OriginGuard.ts"
import { refusalOf } from "./Outgoing.ts"
import * as Paths from "./Paths.ts"
import * as ProtectedResource from "./ProtectedResource.ts"

/** What a fleet serves. */
export interface Options<E = never, R = never> {
  /** Makes each server, as `Bridge.make` does. It is served at `/<name>/mcp`, or at `/mcp` if its name is empty. */
  readonly servers: Readonly<Record<string, Effect.Effect<Server, E, R>>>
  /** The memory budget of all the servers together, in the place of their own. */
  readonly memoryBytes?: number | undefined
  /** Gives the Prometheus text for `GET /metrics`, which is guarded as the servers are. */
  readonly metrics?: ((memory: { readonly limit: number; readonly used: number }) => Effect.Effect<string>) | undefined
}

/** Give it to `HttpListener.listen`, as you would a server. */
export type Fleet = Pick<Server, "http" | "drain">

/** The path of a server in a fleet whose `path` option is given. */
export const pathOf = (name: string, path = "/mcp"): string =>
  name === "" ? path : `/${encodeURIComponent(name)}${path}`

/** Clients differ in what they percent-encode, and in a closing slash. */
const keyOf = (path: string): string =>
  path.replace(/\/$/, "").replaceAll(/%[\da-f]{2}/gi, (escape) => {
    const char = String.fromCharCode(Number.parseInt(escape.slice(1), 16))
    return /[ -$&-.0-~]/.test(char) ? char : escape.toUpperCase()
  })

/** The rules that say who may ask, and where. The later ones are about MCP. */
const guarding = new Set(["http.host", "http.origin", "http.path", "http.denied"])

const show = (responder: Responder, { method }: IncomingRequest, status: number, text: string, type = ""): void =>
  method === "GET" || method === "HEAD"
    ? responder.reply(status, { "content-type": `text/plain; ${type}charset=utf-8`, "cache-control": "no-store" }, text)
    : responder.reply(405, { allow: "GET, HEAD" }, "")

/** Makes the servers in turn. When the scope closes, they end side by side. */
export const make = Effect.fnUntraced(function* <E = never, R = never>({
  servers: makers,
  memoryBytes,
  metrics
}: Options<E, R>): Effect.fn.Return<Fleet, E, R | Scope.Scope> {
  const budget = Budget.make(limitsOf({ memoryBytes }).memoryBytes)
  const together = yield* Scope.fork(yield* Effect.scope, "parallel")
  const servers = yield* Effect.forEach(Object.entries(makers), ([name, maker]) =>
    Scope.provide(maker, Scope.forkUnsafe(together)).pipe(
      Effect.provideService(Budget.Shared, budget),
      Effect.map((server) => ({ name, server }))
    )
  )
  const messageBytes = Math.max(1, ...servers.map(({ server }) => server.limits.messageBytes))
  const limits = limitsOf({ messageBytes, memoryBytes: budget.limit })
  let draining = false

  const http = (options: HttpOptions = {}): HttpEndpoint => {
    const { path = "/mcp", resourceMetadata } = options
    if (path === "any") throw new TypeError(`A fleet tells its servers apart by path, so its path cannot be "any".`)
    const guard = OriginGuard.make(options)
    const check = Authorization.make(options)
    const endpoints = new Map(
      servers.map(({ name, server }) => {
        const own = pathOf(name, path)
        return [keyOf(own), { path: own, handle: server.http({ ...options, path: own }).handle }]
      })
    )
    const resource =
      resourceMetadata && ProtectedResource.make(resourceMetadata, (asked) => endpoints.has(keyOf(asked)))
    const config = { ...Acceptance.configure({}), limits, stateless: true, sse: false }
    const elsewhere = Object.hasOwn(makers, "") ? path : `/<name>${path}`

    /** Anything but a server's own path is judged as a request to an endpoint that is at `/metrics`, or elsewhere. */
    const other = (
      request: IncomingRequest,
      responder: Responder,
      page: Options["metrics"],
      credentials: HttpAdmission.Event["credentials"]
    ): Effect.Effect<void> => {
      const { headers } = request
      const { command, rule } = HttpAdmission.step({
        config: { ...config, path: page === undefined ? elsewhere : "/metrics" },
        method: "GET",
        url: page === undefined ? "*" : "/metrics",
        headers,
        isOurHost: guard.isOurHost(headers),
        origin: guard.originOf(headers),
        credentials,
        draining,
        stream: undefined,
        streams: 0
      })
      if (command._tag === "Authenticate" && check !== undefined) {
        return Effect.matchEffect(check(headers), {
          onSuccess: () => other(request, responder, page, "accepted"),
          onFailure: ({ status, message, challenge }) => {
            const denial = { status, message, challenge }
            return other(request, responder, page, resource?.pointTo(denial, { ...request, url: "/" }) ?? denial)
          }
        })
      }
      if (command._tag === "Refuse" && guarding.has(rule)) {
        const head = { "content-type": "application/json", ...guard.corsHeaders(headers), ...command.headers }
        return Effect.sync(() => responder.reply(command.status, head, refusalOf(null, command).text))
      }
      const text = page?.({ limit: budget.limit, used: budget.used }) ?? Effect.succeed("")
      return Effect.map(text, (body) => show(responder, request, 200, body, "version=0.0.4; "))
    }

    const handle: HttpEndpoint["handle"] = (request, responder) =>
      Effect.suspend(() => {
        const asked = Paths.pathOf(request.url)
        const key = keyOf(asked)
        const endpoint = endpoints.get(key)
        if (endpoint !== undefined) {
          return endpoint.handle({ ...request, url: endpoint.path + request.url.slice(asked.length) }, responder)
        }
        if (key === "/healthz") {
          return Effect.sync(() => show(responder, request, draining ? 503 : 200, draining ? "draining\n" : "ok\n"))
        }
        if (resource?.isAsked(request) && guard.isOurHost(request.headers)) {
          return Effect.sync(() => resource.show(request, responder))
        }
        return other(
          request,
          responder,
          key === "/metrics" ? metrics : undefined,
          check === undefined ? "accepted" : "unchecked"
        )
      })
    if ([...endpoints.values()].every((endpoint) => readsLate.has(endpoint.handle))) readsLate.add(handle)
    return { limits, handle }
  }

  return {
    http,
    drain: Effect.suspend(() => {
      draining = true
      return Effect.forEach(servers, ({ server }) => server.drain, { concurrency: "unbounded", discard: true })
    })
  }
})
