/** The spans of a client: for the requests that it sends, and for the questions that it answers. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"
import type { JsonObject, Request, Response } from "../protocol/JsonRpc.ts"
import * as Conventions from "../runtime/Conventions.ts"
import * as Operation from "../runtime/Operation.ts"
import * as TraceContext from "../runtime/TraceContext.ts"
import type { Channel, Received, Terms } from "./Channel.ts"

/** Is told of each attempt to send a request. */
export type OnAttempt = (request: Request, terms: Terms, channel: Channel) => void

export interface Options {
  /** The transport's. */
  readonly key: string | undefined
  /** Whether a trace context in the params is that of another client, one hop back. */
  readonly relays: boolean
}

const passageOf = ({ id }: Request, { revision }: Terms, { name }: Channel, key?: string): Operation.Passage => ({
  id,
  version: revision.version,
  transport: name,
  key
})

/** With no tracer nobody exports `mcp.serve`, so the next server is given the span that its own caller named. */
const untraced = (context: Context.Context<never>, params: JsonObject | undefined): JsonObject | undefined => {
  const span = Context.getOrUndefined(context, Tracer.ParentSpan)
  if (span === undefined) return params
  const named = span._tag === "Span" && span.name === "mcp.serve" ? Option.getOrUndefined(span.parent) : span
  return TraceContext.inject(params, TraceContext.carrierOf(named))
}

/** A caller's request, through all the attempts to send it. */
export const call = <A extends { readonly result?: JsonObject | undefined }, E>(
  method: string,
  params: JsonObject | undefined,
  { key, relays }: Options,
  run: (params: JsonObject | undefined, onAttempt?: OnAttempt) => Effect.Effect<A, E>
): Effect.Effect<A, E> =>
  Effect.withFiber(({ context }) =>
    Operation.isTraced(context)
      ? Operation.sent(
          { method, params, replaces: relays, errorIn: ({ result }) => Conventions.ofResult(result) },
          (marked, note) => run(marked, (...attempt) => note(passageOf(...attempt, key)))
        )
      : run(untraced(context, params))
  )

const errorIn = ({ answer: { result, error, http, fault } }: Received): Conventions.ErrorType =>
  result === undefined ? (error?.code ?? fault?.kind ?? http?.status.toString() ?? Conventions.other) : undefined

/** A probe or a handshake. */
export const opening = (
  request: Request,
  terms: Terms,
  channel: Channel,
  key: string | undefined,
  send: (request: Request) => Effect.Effect<Received>
): Effect.Effect<Received> =>
  Effect.withFiber(({ context }) =>
    Operation.isTraced(context)
      ? Operation.sent({ ...request, errorIn }, (params, note) => {
          note(passageOf(request, terms, channel, key))
          return send({ ...request, params })
        })
      : send(request)
  )

/** The answering of a legacy server's request. */
export const question = (
  request: Request,
  terms: Terms,
  channel: Channel,
  answering: Effect.Effect<Response>
): Effect.Effect<Response> =>
  Effect.withFiber(({ context }) =>
    Operation.isTraced(context)
      ? Operation.served(
          { method: request.method, ...passageOf(request, terms, channel), errorIn: ({ error }) => error?.code },
          TraceContext.arrivalOf(request.params, undefined),
          answering
        )
      : answering
  )
