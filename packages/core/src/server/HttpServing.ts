/** Serves Streamable HTTP, modern requests and legacy sessions on one path, as the HTTP admission rules say. */
import * as Effect from "effect/Effect"
import * as HttpAdmission from "../machines/server/HttpAdmission.ts"
import { type Refusal, refuse } from "../machines/server/Refusal.ts"
import { versionOf } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import * as Log from "../runtime/Log.ts"
import type { HttpEndpoint, HttpOptions } from "../services/HttpEndpoint.ts"
import { type LateRequest, readsLate } from "../services/Intake.ts"
import * as Authorization from "./Authorization.ts"
import { type Claim, overhead } from "./Budget.ts"
import { HttpResponse } from "./HttpResponse.ts"
import { endSession, HttpSource, standBy } from "./HttpSession.ts"
import * as OriginGuard from "./OriginGuard.ts"
import { accepted, noContent, type Outgoing, refused, unavailable } from "./Outgoing.ts"
import { barePathOf, pathOf } from "./Paths.ts"
import * as ProtectedResource from "./ProtectedResource.ts"
import * as Reading from "./Reading.ts"
import * as Router from "./Router.ts"
import { inSession } from "./Sessions.ts"
import * as SseHosting from "./SseHosting.ts"
import type { State } from "./State.ts"

/** Reads the body within the budget, unless an adapter has read it already. */
const withBody = (
  request: LateRequest,
  { claim }: HttpResponse,
  next: (body: JsonRpc.Frame) => Effect.Effect<Outgoing>
): Effect.Effect<Outgoing> =>
  request.read === undefined
    ? next(request.body)
    : Effect.flatMap(request.read(Reading.holdOf(claim, overhead.httpRequest)), next)

const crashed = (defect: unknown): Effect.Effect<Outgoing> =>
  Effect.andThen(
    Log.error("An HTTP request could not be handled.", defect),
    refused(null, refuse(500, JsonRpc.Code.InternalError, "Internal error."))
  )

export const make = (state: State, options: HttpOptions = {}): HttpEndpoint => {
  const { path = "/mcp", stateless = false, resourceMetadata } = options
  const config = { ...state.config, path, stateless, sse: options.sse === true }
  const guard = OriginGuard.make(options)
  const check = Authorization.make(options)
  const resource =
    resourceMetadata &&
    ProtectedResource.make(resourceMetadata, (asked) => path === "any" || asked === barePathOf(path))
  const sse = SseHosting.make(state)

  const answer = (body: JsonRpc.Frame, source: HttpSource, claim: Claim): Effect.Effect<Outgoing> =>
    Router.handle(state, Reading.read(state, body, claim, overhead.httpRequest), source, claim)

  /** Only a POST holds a request. Its headers are not reported, since it may not have been let in. */
  const turnAway = ({ method }: LateRequest, refusal: Refusal): Effect.Effect<Outgoing> =>
    (method === "POST" ? state.audit?.watch(refused(null, refusal)) : undefined) ?? refused(null, refusal)

  const replyTo = (
    request: LateRequest,
    response: HttpResponse,
    credentials: HttpAdmission.Event["credentials"],
    identity = Authorization.nobody
  ): Effect.Effect<Outgoing> => {
    const { method, url, headers } = request
    const caller = identity.name
    const { command } = HttpAdmission.step({
      config,
      method,
      url,
      headers,
      isOurHost: guard.isOurHost(headers),
      origin: guard.originOf(headers),
      credentials,
      draining: state.draining,
      stream: config.sse ? sse.named(url, caller) : undefined,
      streams: sse.count()
    })
    if (command._tag === "Refuse") {
      if (command.headers !== undefined) response.add(command.headers)
      return turnAway(request, command)
    }
    if (caller !== undefined) response.moveTo(state.budget.accountOf(caller))
    const { claim } = response
    const isStream = command._tag === "Listen" || command._tag === "OpenSse"
    const refusal = isStream
      ? claim.resize(overhead.httpRequest + overhead.subscription, "work")
      : claim.resize(overhead.httpRequest, "reading")
    if (refusal !== undefined) return turnAway(request, refusal)
    switch (command._tag) {
      case "Read": {
        const source = new HttpSource(state, config, headers, identity, response, command.events)
        response.takesJson = command.json
        return withBody(request, response, (body) => answer(body, source, claim))
      }
      case "Authenticate":
        return Effect.matchEffect(check?.(headers) ?? Effect.succeed(identity), {
          onSuccess: (admitted) => replyTo(request, response, "accepted", admitted),
          onFailure: ({ status, message, challenge }) => {
            const denial = { status, message, challenge }
            return replyTo(request, response, resource?.pointTo(denial, request) ?? denial)
          }
        })
      case "Preflight":
        response.add(OriginGuard.preflightHeaders(headers))
        return Effect.succeed(noContent)
      case "OpenSse":
        return sse.open(path === "any" ? pathOf(url) : path, caller, response)
      case "PostSse":
        // What was dropped is refused on its own POST. A stream can end while a message waits its turn, and then the rules find it unknown.
        return withBody(request, response, (body) =>
          typeof body !== "string"
            ? answer(body, new HttpSource(state, config, headers, identity, response, false), claim)
            : Effect.flatMap(sse.post(request, identity, body), (taken) =>
                taken ? Effect.succeed(accepted) : replyTo(request, response, credentials, identity)
              )
        )
      case "Listen":
      case "End": {
        const source = new HttpSource(state, config, headers, identity, response, false)
        const session = source.id as string
        const handled = inSession(state, source, claim, { kind: "other" }, null, (_revision, record) =>
          command._tag === "Listen"
            ? standBy(state, source, session, record, response)
            : Effect.as(endSession(state, session), noContent)
        )
        return Effect.catch(handled, (error) => unavailable(null, error))
      }
    }
  }

  const handle: HttpEndpoint["handle"] = (request, responder) =>
    Effect.suspend(() => {
      const { headers, address } = request
      // A foreign host goes on to the rules, which refuse it.
      if (resource?.isAsked(request) && guard.isOurHost(headers)) {
        return Effect.sync(() => resource.show(request, responder))
      }
      const account = state.budget.accountOf(undefined, address)
      const response = new HttpResponse(
        responder,
        guard.corsHeaders(headers),
        account,
        versionOf(headers) ?? state.oldest
      )
      const end = (last: Outgoing): Effect.Effect<void> => response.end(last)
      const replied = Effect.matchCauseEffect(
        Effect.suspend(() => replyTo(request, response, check === undefined ? "accepted" : "unchecked")),
        {
          onSuccess: end,
          onFailure: (cause) => Effect.flatMap(Effect.catchDefect(Effect.failCause(cause), crashed), end)
        }
      )
      return Effect.onExitPrimitive(replied, (): undefined => {
        response.abandon()
      })
    })
  readsLate.add(handle)
  return { limits: state.limits, handle }
}
