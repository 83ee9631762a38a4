/** Serves Streamable HTTP, modern requests and legacy sessions on one path, as the HTTP admission rules say. */
import * as Effect from "effect/Effect"
import * as HttpAdmission from "../machines/server/HttpAdmission.ts"
import { refuse } from "../machines/server/Refusal.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import type { HttpEndpoint, HttpOptions, IncomingRequest } from "../services/HttpEndpoint.ts"
import { heartbeatMs, HttpResponse } from "./HttpResponse.ts"
import { endSession, HttpSource, standBy } from "./HttpSession.ts"
import * as OriginGuard from "./OriginGuard.ts"
import { accepted, noContent, type Outgoing, refused, unavailable } from "./Outgoing.ts"
import * as Router from "./Router.ts"
import { inSession } from "./Sessions.ts"
import * as SseHosting from "./SseHosting.ts"
import type { State } from "./State.ts"

const read = (
  state: State,
  body: JsonRpc.Frame,
  source: HttpSource,
  response: HttpResponse
): Effect.Effect<Outgoing> => {
  const parsed = state.codec.parse(body, state.limits)
  const handled = Router.handle(state, parsed, source)
  if (parsed._tag !== "Request" || parsed.message.method !== "subscriptions/listen") return handled
  return Effect.raceFirst(handled, Effect.forever(Effect.delay(response.beat(), heartbeatMs)))
}

const crashed = (defect: unknown): Effect.Effect<Outgoing> =>
  Effect.andThen(
    Effect.logError("An HTTP request could not be handled.", defect),
    refused(null, refuse(500, JsonRpc.Code.InternalError, "Internal error."))
  )

export const make = (state: State, options: HttpOptions = {}): HttpEndpoint => {
  const { path = "/mcp", stateless = false, authenticate } = options
  const config = { ...state.config, path, stateless, sse: options.sse === true }
  const guard = OriginGuard.make(options)
  const sse = SseHosting.make(state, path)

  const replyTo = (
    request: IncomingRequest,
    response: HttpResponse,
    credentials: HttpAdmission.Event["credentials"],
    caller?: string
  ): Effect.Effect<Outgoing> => {
    const { method, url, headers, body } = request
    const { command } = HttpAdmission.step({
      config,
      method,
      url,
      headers,
      isOurHost: guard.isOurHost(headers),
      origin: guard.originOf(headers),
      credentials,
      draining: state.draining,
      stream: config.sse ? sse.named(request, caller) : undefined,
      streams: sse.count()
    })
    switch (command._tag) {
      case "Read":
        return read(state, body, new HttpSource(state, config, headers, caller, response, command.events), response)
      case "Authenticate":
        // With `pipe`, a hook that gives no Effect is a defect, and admits nobody.
        return (authenticate === undefined ? Effect.undefined : authenticate(headers)).pipe(
          Effect.matchEffect({
            onSuccess: (name) => replyTo(request, response, "accepted", name),
            onFailure: ({ status, message, challenge }) => replyTo(request, response, { status, message, challenge })
          })
        )
      case "Preflight":
        response.add(OriginGuard.preflightHeaders(headers))
        return Effect.succeed(noContent)
      case "OpenSse":
        return sse.open(caller, response)
      case "PostSse":
        // A stream can end while a message waits its turn, and then the rules find it unknown.
        return Effect.flatMap(sse.post(request), (taken) =>
          taken ? Effect.succeed(accepted) : replyTo(request, response, credentials, caller)
        )
      case "Listen":
      case "End": {
        const source = new HttpSource(state, config, headers, caller, response, false)
        const session = source.id as string
        const handled = inSession(state, source, { kind: "other" }, null, (_revision, record) =>
          command._tag === "Listen"
            ? standBy(state, source, session, record, response)
            : Effect.as(endSession(state, session), noContent)
        )
        return Effect.catch(handled, (error) => unavailable(null, error))
      }
      case "Refuse":
        if (command.headers !== undefined) response.add(command.headers)
        return refused(null, command)
    }
  }

  return {
    limits: state.limits,
    handle: (request, responder) => {
      const response = new HttpResponse(responder, guard.corsHeaders(request.headers))
      const reply = Effect.catchDefect(
        Effect.suspend(() => replyTo(request, response, authenticate === undefined ? "accepted" : "unchecked")),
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
