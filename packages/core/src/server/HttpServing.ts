/** Serves Streamable HTTP: modern requests with no state, and legacy ones in sessions, on one path. */
import * as Effect from "effect/Effect"
import { type Refusal, refuse } from "../machines/server/Refusal.ts"
import type * as Session from "../machines/server/Session.ts"
import { quote } from "../protocol/Envelope.ts"
import { Header, type Headers, versionOf } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { overLimit } from "../protocol/Limits.ts"
import * as Revision from "../protocol/Revision.ts"
import type { SessionRecord } from "../protocol/SessionRecord.ts"
import * as Events from "../protocol/Events.ts"
import type { HttpEndpoint, HttpOptions, IncomingRequest } from "../services/HttpEndpoint.ts"
import type { StoreUnavailable } from "../services/SessionStore.ts"
import type { State } from "./State.ts"
import * as OriginGuard from "./OriginGuard.ts"
import { heartbeatMs, HttpResponse } from "./HttpResponse.ts"
import type { Send } from "./RequestContext.ts"
import * as Router from "./Router.ts"
import * as SseHosting from "./SseHosting.ts"

const { Code } = JsonRpc

const noContent: Router.Reply = { status: 204, text: "", owed: false }
const streamEnd: Router.Reply = { status: 200, text: "", owed: false }

const refused = (...why: Parameters<typeof refuse>): Effect.Effect<Router.Reply> =>
  Effect.succeed(Router.refusalOf(null, refuse(...why)))

const takesEvents = ({ accept }: Headers): boolean =>
  accept === undefined || accept.includes(Events.contentType) || accept.includes("/*")

const endSession = (state: State, session: string): Effect.Effect<void, StoreUnavailable> =>
  Effect.andThen(state.store.remove(session), state.signal({ _tag: "End", session }))

/** One HTTP request as a source of messages. Its session is in the store. */
class HttpSource implements Router.Source {
  readonly sessions: Session.Config
  readonly headers: Headers
  readonly caller: string | undefined
  readonly send: Send | undefined
  id: string | undefined
  readonly #state: State
  readonly #response: HttpResponse

  constructor(
    state: State,
    sessions: Session.Config,
    headers: Headers,
    caller: string | undefined,
    response: HttpResponse
  ) {
    this.sessions = sessions
    this.headers = headers
    this.caller = caller
    this.send = takesEvents(headers) ? response.send : undefined
    this.id = sessions.stateless ? undefined : headers[Header.session]
    this.#state = state
    this.#response = response
  }

  load(): Effect.Effect<Session.State, StoreUnavailable> {
    return this.id === undefined ? Effect.undefined : this.#state.store.touch(this.id, this.#state.limits)
  }

  open(record: SessionRecord): Effect.Effect<Refusal | undefined, StoreUnavailable> {
    if (this.sessions.stateless) return Effect.undefined
    const { store, limits } = this.#state
    const id = (this.id = crypto.randomUUID())
    return Effect.map(store.create(id, record, limits), (created) =>
      created ? undefined : refuse(503, Code.InternalError, overLimit("One more session", "sessions", limits))
    )
  }

  settle(succeeded: boolean): Effect.Effect<void, StoreUnavailable> {
    if (this.id === undefined) return Effect.void
    if (!succeeded) return endSession(this.#state, this.id)
    this.#response.add({ [Header.session]: this.id })
    return Effect.void
  }

  update(change: (record: SessionRecord) => SessionRecord): Effect.Effect<void, StoreUnavailable> {
    return this.id === undefined ? Effect.void : this.#state.store.update(this.id, change)
  }
}

/** A session's GET stream. While it is open the session is not idle, and it closes when the session is gone. */
const standBy = Effect.fnUntraced(function* (
  state: State,
  source: HttpSource,
  session: string,
  opened: Session.State,
  response: HttpResponse
) {
  let record = opened
  // While the store is down, the last record that was read will do.
  const reload = Effect.ignore(
    Effect.map(
      Effect.suspend(() => source.load()),
      (latest) => (record = latest)
    )
  )
  const heartbeat = Effect.gen(function* () {
    while (record !== undefined) {
      yield* Effect.sleep(Math.min(heartbeatMs, state.limits.sessionIdleMs / 2))
      yield* Effect.andThen(reload, response.beat())
    }
  })
  yield* state.signal({ _tag: "Streaming", session })
  const listening = state.subscribers.serve({
    group: session,
    address: session,
    send: response.send,
    greet: response.beat(),
    // Another replica may have changed the session's subscriptions or log level, but a list change depends on neither.
    select: (change) =>
      Effect.map(change.method.endsWith("/list_changed") ? Effect.void : reload, () =>
        Router.forSession(state, record, change)
      )
  })
  return yield* Effect.as(Effect.raceFirst(listening, heartbeat), streamEnd)
})

export const make = (state: State, options: HttpOptions = {}): HttpEndpoint => {
  const { path = "/mcp", stateless = false, authenticate } = options
  const { limits, config } = state
  const guard = OriginGuard.make(options)
  const sessions: Session.Config = { ...config, stateless, limits }
  const hasSessions = config.legacy.length > 0 && !stateless
  const sse = options.sse === true && config.legacy.length > 0 ? SseHosting.make(state, path) : undefined
  const bare = (pathname: string): string => pathname.replace(/\/$/, "")

  const post = (
    { url, headers, body }: IncomingRequest,
    source: HttpSource,
    response: HttpResponse
  ): Effect.Effect<Router.Reply> => {
    const type = headers["content-type"]
    if (type !== "application/json" && !/^application\/json\s*(;|$)/i.test(type ?? "")) {
      return refused(415, Code.InvalidRequest, `The Content-Type must be application/json, not ${quote(type)}.`)
    }
    const stream =
      sse && url.includes("?") ? new URLSearchParams(url.slice(url.indexOf("?"))).get(SseHosting.parameter) : null
    if (sse !== undefined && stream !== null && typeof body === "string") return sse.post(stream, source.caller, body)
    const parsed = JsonRpc.parse(body, limits)
    const routed = Router.route(state, parsed, source)
    if (parsed._tag !== "Request" || parsed.message.method !== "subscriptions/listen") return routed
    return Effect.raceFirst(routed, Effect.forever(Effect.delay(response.beat(), heartbeatMs)))
  }

  const other = (
    { method, headers }: IncomingRequest,
    source: HttpSource,
    response: HttpResponse
  ): Effect.Effect<Router.Reply> => {
    if (method === "GET" && state.draining) return refused(503, Code.InternalError, "The server is shutting down.")
    // A Streamable HTTP client's GET has a session or a version header, and an HTTP+SSE client's has neither.
    if (
      sse !== undefined &&
      method === "GET" &&
      headers[Header.session] === undefined &&
      headers[Header.version] === undefined
    ) {
      return sse.open(source.caller, response)
    }
    const isLegacy =
      hasSessions && (source.id !== undefined || !config.modern.some(({ version }) => version === versionOf(headers)))
    if (!isLegacy || (method !== "GET" && method !== "DELETE")) {
      response.add({ allow: isLegacy ? "POST, GET, DELETE" : "POST" })
      const versions = Revision.versions([...config.modern, ...config.legacy]).join(", ")
      return refused(405, Code.InvalidRequest, `Send MCP messages with POST. This server speaks ${versions}.`)
    }
    const handled = Router.inSession(state, source, { kind: "other" }, null, (_revision, record) => {
      const session = source.id as string
      if (method === "GET") return standBy(state, source, session, record, response)
      return Effect.as(endSession(state, session), noContent)
    })
    return Effect.catch(handled, (error) => Router.unavailable(null, error))
  }

  const admitted = (
    request: IncomingRequest,
    caller: string | undefined,
    response: HttpResponse
  ): Effect.Effect<Router.Reply> => {
    const source = new HttpSource(state, sessions, request.headers, caller, response)
    return request.method === "POST" ? post(request, source, response) : other(request, source, response)
  }

  const replyTo = (request: IncomingRequest, response: HttpResponse): Effect.Effect<Router.Reply> => {
    const { url, method, headers } = request
    const refusal = guard.check(headers)
    if (refusal !== undefined) return Effect.succeed(Router.refusalOf(null, refusal))
    if (url !== path && bare(url.split("?", 1).join()) !== bare(path)) {
      return refused(404, Code.InvalidRequest, `Nothing is here. The MCP endpoint is ${path}.`)
    }
    // A browser sends no credentials with a preflight.
    if (method === "OPTIONS" && guard.corsHeaders(headers) !== undefined) {
      response.add(OriginGuard.preflightHeaders(headers))
      return Effect.succeed(noContent)
    }
    if (authenticate === undefined) return admitted(request, undefined, response)
    return Effect.matchEffect(authenticate(headers), {
      onSuccess: (caller) => admitted(request, caller, response),
      onFailure: ({ status, message, challenge }) => {
        if (challenge !== undefined) response.add({ "www-authenticate": challenge })
        return refused(status, Code.InvalidRequest, message)
      }
    })
  }

  const crashed = (defect: unknown): Effect.Effect<Router.Reply> =>
    Effect.andThen(
      Effect.logError("An HTTP request could not be handled.", defect),
      refused(500, Code.InternalError, "Internal error.")
    )

  return {
    limits,
    handle: (request, responder) => {
      const response = new HttpResponse(responder, guard.corsHeaders(request.headers))
      const reply = Effect.catchDefect(
        Effect.suspend(() => replyTo(request, response)),
        crashed
      )
      return Effect.onExit(
        Effect.flatMap(reply, (last) => response.end(last)),
        () => {
          response.abandon()
          return Effect.void
        }
      )
    }
  }
}
