/** Runs an accepted request: the methods that the library answers itself, or the user's handler, in rounds if it asks. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Changes from "../protocol/Changes.ts"
import { fieldsOf, Meta, metaOf, quote, withMeta } from "../protocol/Envelope.ts"
import { RpcError } from "../protocol/Errors.ts"
import type { Headers } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { overLimit } from "../protocol/Limits.ts"
import * as ParamHeaders from "../protocol/translate/ParamHeaders.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import * as Outcome from "../runtime/Outcome.ts"
import * as Telemetry from "../runtime/Telemetry.ts"
import type { Description } from "./Api.ts"
import type { State } from "./State.ts"
import { type Handler, RequestContext, type Send, type Sender } from "./RequestContext.ts"

/** An accepted request and the way back to its client. */
export interface Job {
  readonly request: JsonRpc.Request
  readonly sender: Sender
  /** The rule that accepted it. */
  readonly rule: string
  readonly headers: Headers | undefined
  readonly group: string | undefined
  /** Sends a message ahead of the response. Undefined when the client takes only a plain JSON reply. */
  readonly send: Send | undefined
}

type Result = Effect.Effect<JsonRpc.JsonObject, unknown>

const { Code } = JsonRpc
const noParams: JsonRpc.JsonObject = Object.freeze({})

const refuse = (code: number, message: string): Effect.Effect<never, RpcError> =>
  Effect.fail(new RpcError({ code, message }))

const descriptionFor = (
  { backend, options, capabilities }: State,
  sender: Sender
): Effect.Effect<Description, RpcError> =>
  backend?.describe(sender) ?? Effect.succeed({ info: options.info, capabilities, instructions: options.instructions })

const describe = (state: State, { request, sender }: Job): Result =>
  Effect.map(descriptionFor(state, sender), (server) =>
    Translate.description(request.method, server, sender.revision, state.config.modern)
  )

const listen = Effect.fnUntraced(function* (state: State, { request, sender, group, send }: Job) {
  const requested = request.params?.notifications
  if (!Predicate.isObject(requested))
    return yield* refuse(Code.InvalidParams, `subscriptions/listen needs a "notifications" filter.`)
  if (send === undefined)
    return yield* refuse(Code.InvalidRequest, "subscriptions/listen needs a client that accepts text/event-stream.")
  const { capabilities = {} } = yield* descriptionFor(state, sender)
  const notifications = Changes.honoured(requested, capabilities)
  const address = crypto.randomUUID()
  if (state.backend !== undefined) yield* state.backend.watch(sender, notifications, address)
  const tagged = (params: JsonRpc.JsonObject | undefined): JsonRpc.JsonObject =>
    withMeta(params, { [Meta.subscriptionId]: request.id })
  const acknowledged = JsonRpc.notification("notifications/subscriptions/acknowledged", tagged({ notifications }))
  const end = yield* state.subscribers.serve({
    group,
    address,
    send,
    greet: Effect.suspend(() => send(JSON.stringify(acknowledged))),
    select: (change) =>
      Effect.succeed(
        Changes.matches(notifications, change, state.backend !== undefined)
          ? JsonRpc.notification(change.method, tagged(Translate.params(change.method, change.params, sender.revision)))
          : undefined
      )
  })
  // A result would tell the client that it has missed nothing.
  if (end === "cut")
    return yield* refuse(Code.InternalError, overLimit("What this subscriber left unread", "backlog", state.limits))
  return tagged(undefined)
}, Effect.scoped)

/** Checks a modern HTTP tool call's `Mcp-Param-*` headers against its arguments. */
const checkParamHeaders = (
  state: State,
  { request, sender }: Job,
  headers: Headers
): Effect.Effect<string | undefined, unknown> => {
  const check = (byTool: ReturnType<State["bindings"]["known"]>): string | undefined => {
    const bindings = byTool?.get(request.params?.name)
    return bindings && ParamHeaders.mismatch(bindings, request.params?.arguments, headers)
  }
  const list = state.handlerOf("tools/list")
  const known = state.bindings.known(sender.peer.caller)
  if (known !== undefined || list === undefined) return Effect.succeed(check(known))
  const page = (params: JsonRpc.JsonObject): Result =>
    list(params, new RequestContext(state, sender, { method: "tools/list", params }, undefined))
  const fault = Effect.map(state.bindings.load(sender.peer.caller, page), check)
  // The listing is the bridge's own idea, and must not fail a call that its server would serve.
  return state.backend === undefined ? fault : Effect.orElseSucceed(fault, () => undefined)
}

const checked = (result: JsonRpc.JsonObject): Result =>
  !Predicate.isObject(result)
    ? Effect.die(new TypeError("A handler must return an object."))
    : result.resultType === "input_required"
      ? Effect.die(new TypeError("A handler asks for input with context.ask, which works in both eras."))
      : Effect.succeed(result)

/** Ends a handler's turn, and gives the result that asks its open questions, if it has any. */
const inputRequired = (state: State, context: RequestContext, binding: () => unknown): Result | undefined => {
  const stopped = context.finish()
  if (stopped === undefined) return undefined
  const sealed = Effect.flatMap(stopped.carried, (carried) => state.seal.close(carried, binding()))
  return Effect.map(sealed, (requestState) => ({
    resultType: "input_required",
    inputRequests: stopped.questions,
    requestState
  }))
}

/** Runs one round of a handler. */
const run = (state: State, job: Job, handler: Handler): Result => {
  const { request, sender } = job
  const context = new RequestContext(state, sender, request, job.send)
  let params = request.params ?? noParams
  const binding = (): unknown => [sender.peer.caller ?? null, request.method, { ...params, _meta: undefined }]
  let handled = Effect.suspend(() => handler(params, context))
  if (
    sender.revision.features.inputRounds &&
    (params.requestState !== undefined || params.inputResponses !== undefined)
  ) {
    const { requestState, inputResponses, ...rest } = params
    if (inputResponses !== undefined && !Predicate.isObject(inputResponses)) {
      return refuse(Code.InvalidParams, `"inputResponses" must be an object.`)
    }
    params = rest
    const opened = requestState === undefined ? Effect.undefined : state.seal.open(requestState, binding())
    handled = Effect.andThen(
      Effect.map(opened, (carried) => context.resume(carried, fieldsOf(inputResponses))),
      handled
    )
  }
  // A handler that has stopped to ask is answered with its questions, even if it caught the interruption.
  return Effect.matchCauseEffect(handled, {
    onSuccess: (result) => inputRequired(state, context, binding) ?? checked(result),
    onFailure: (cause) => inputRequired(state, context, binding) ?? Effect.failCause(cause)
  })
}

/** A refusal that came before the handler ran. Only then may a client be told -32020. */
class HeaderMismatch extends RpcError {}

const resultOf = (state: State, job: Job): Result => {
  const { request, sender, headers } = job
  const { method } = request
  if (method === "initialize" || method === "server/discover") return describe(state, job)
  if (method === "subscriptions/listen") return listen(state, job)
  const handler = state.handlerOf(method)
  if (handler === undefined) return refuse(Code.MethodNotFound, `Method not found: ${quote(method)}.`)
  if (method === "tools/list") {
    return Effect.tap(run(state, job, handler), (page) =>
      Effect.sync(() => state.bindings.note(sender.peer.caller, page))
    )
  }
  if (method !== "tools/call" || headers === undefined || sender.revision.era === "legacy")
    return run(state, job, handler)
  return Effect.flatMap(checkParamHeaders(state, job, headers), (fault) =>
    fault === undefined
      ? run(state, job, handler)
      : Effect.fail(new HeaderMismatch({ code: Code.HeaderMismatch, message: `Header mismatch: ${fault}` }))
  )
}

/** The response to a request, in its revision's shape. */
export const respond = (state: State, job: Job): Effect.Effect<JsonRpc.Response> => {
  const { request, sender, rule } = job
  const { id, method } = request
  const { revision } = sender
  let result = Effect.suspend(() => resultOf(state, job))
  const parent = Telemetry.parentOf(metaOf(request.params).traceparent) ?? Telemetry.parentOf(job.headers?.traceparent)
  if (parent !== undefined || method === "initialize" || method === "server/discover") {
    const attributes = {
      "mcp.method.name": method,
      "mcp.era": revision.era,
      "mcp.protocol.version": revision.version,
      "mcp.rule": rule
    }
    result = Effect.withSpan(result, "mcp.serve", { parent, attributes, kind: "server", captureStackTrace: false })
  }
  const translated = Effect.map(result, (body) =>
    JsonRpc.result(id, Translate.result(method, body, revision, state.options.info))
  )
  return Effect.catchCause(translated, (cause) =>
    Effect.map(Outcome.errorOf(method, cause), (error) => {
      const refusedEarly = cause.reasons.some(
        (reason) => reason._tag === "Fail" && reason.error instanceof HeaderMismatch
      )
      return JsonRpc.error(id, (refusedEarly ? Translate.error : Translate.handlerError)(method, error, revision))
    })
  )
}
