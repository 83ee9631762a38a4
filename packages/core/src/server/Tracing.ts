/** The spans of a request that a server is sent. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { metaOf } from "../protocol/Envelope.ts"
import type { Headers } from "../protocol/Headers.ts"
import type { Request } from "../protocol/JsonRpc.ts"
import type { Fork } from "../runtime/Background.ts"
import * as Conventions from "../runtime/Conventions.ts"
import * as Operation from "../runtime/Operation.ts"
import * as TraceContext from "../runtime/TraceContext.ts"
import type { Job } from "./Backend.ts"
import type { Outgoing } from "./Outgoing.ts"

type Accepted = Pick<Job, "request" | "sender" | "headers"> & { readonly rule: string }
type Work = Effect.Effect<Outgoing>

/** The requests that have had a span. */
const dispatched = new WeakSet<Request>()

const isOpening = (method: string): boolean => method === "initialize" || method === "server/discover"

const errorIn = ({ code, outcome }: Outgoing): Conventions.ErrorType =>
  code ?? (outcome === "tool_error" ? outcome : undefined)

const ruling = ({ request, sender, rule }: Accepted): Conventions.Attributes => ({
  "mcp.method.name": request.method.length > 128 ? Conventions.clip(request.method) : request.method,
  "mcp.era": sender.revision.era,
  "mcp.protocol.version": sender.revision.version,
  "mcp.rule": rule
})

/** With no tracer the span goes nowhere, but a handler's logs and its own requests stay in the client's trace. */
const untraced = (work: Work, accepted: Accepted): Work => {
  const { request, headers } = accepted
  const parent =
    TraceContext.parentOf(metaOf(request.params).traceparent) ?? TraceContext.parentOf(headers?.traceparent)
  if (parent === undefined && !isOpening(request.method)) return work
  const attributes = ruling(accepted)
  return Effect.withSpan(work, "mcp.serve", { parent, attributes, kind: "server", captureStackTrace: false })
}

/** `mcp.serve` stands beside the span of the conventions, because each of the two is promised the client's as its parent. */
export const traced = (work: Work, accepted: Accepted, context: Context.Context<never>): Work => {
  if (!Operation.isTraced(context)) return untraced(work, accepted)
  const { request, sender, headers } = accepted
  const { id, method, params } = request
  dispatched.add(request)
  const arrival = TraceContext.arrivalOf(params, headers)
  const operation = { id, method, params, version: sender.revision.version, transport: headers && "http", errorIn }
  const released = (inner: Work, place?: ReturnType<typeof Operation.placeOf>): Work =>
    Operation.during(
      "mcp.serve",
      { ...place, attributes: ruling(accepted), kind: "server" },
      () => inner,
      (exit) => (Exit.isSuccess(exit) ? exit.value.code : undefined)
    )
  if (arrival.traceparent === undefined)
    return Operation.served(operation, arrival, isOpening(method) ? released(work) : work)
  return released(Operation.served(operation, arrival, work), Operation.placeOf(arrival))
}

export type Watch = (handling: Work, request: Request, headers: Headers | undefined) => Work

/** With a tracer, gives a span to each request that reaches no backend: a refused one, or one that its session answers. */
export const watch = (services: Context.Context<never>, fork: Fork): Watch | undefined =>
  Operation.isTraced(services)
    ? (handling, request, headers) =>
        Effect.map(handling, (outgoing) => {
          if (dispatched.has(request)) return outgoing
          const operation = {
            id: request.id,
            method: request.method,
            params: request.params,
            version: undefined,
            transport: headers && "http",
            errorIn
          }
          fork(Operation.served(operation, TraceContext.arrivalOf(request.params, headers), Effect.succeed(outgoing)))
          return outgoing
        })
    : undefined
