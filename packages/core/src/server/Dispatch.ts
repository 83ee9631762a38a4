/** Runs an accepted request: the methods that the library answers itself, or the user's handler, in rounds if it asks. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Changes from "../protocol/Changes.ts"
import { fieldsOf, Meta, metaOf, quote, withMeta } from "../protocol/Envelope.ts"
import { RpcError } from "../protocol/Errors.ts"
import type { Headers } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { overLimit } from "../protocol/Limits.ts"
import * as Revision from "../protocol/Revision.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import * as ParamHeaders from "../protocol/translate/ParamHeaders.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import * as Outcome from "../runtime/Outcome.ts"
import * as Telemetry from "../runtime/Telemetry.ts"
import type { Description } from "./Api.ts"
import type { Core } from "./State.ts"
import { type Handler, RequestContext, type Send, type Terms } from "./RequestContext.ts"

/** An accepted request and the way back to its client. */
export interface Job {
  readonly request: JsonRpc.Request
  readonly terms: Terms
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

const descriptionFor = ({ hooks, options, capabilities }: Core, terms: Terms): Effect.Effect<Description, RpcError> =>
  hooks?.describe(terms) ?? Effect.succeed({ info: options.info, capabilities, instructions: options.instructions })

const describe = (core: Core, { request, terms }: Job): Result =>
  Effect.map(descriptionFor(core, terms), ({ info, capabilities = {}, instructions }) => ({
    ...(request.method === "initialize"
      ? { protocolVersion: terms.revision.version, serverInfo: info }
      : { supportedVersions: Revision.versions(core.config.modern), _meta: { [Meta.serverInfo]: info } }),
    capabilities: Capabilities.server(capabilities, terms.revision),
    instructions
  }))

const listen = Effect.fnUntraced(function* (core: Core, { request, terms, group, send }: Job) {
  const requested = request.params?.notifications
  if (!Predicate.isObject(requested))
    return yield* refuse(Code.InvalidParams, `subscriptions/listen needs a "notifications" filter.`)
  if (send === undefined)
    return yield* refuse(Code.InvalidRequest, "subscriptions/listen needs a client that accepts text/event-stream.")
  const { capabilities = {} } = yield* descriptionFor(core, terms)
  const notifications = Changes.honoured(requested, capabilities)
  const address = crypto.randomUUID()
  if (core.hooks !== undefined) yield* core.hooks.watch(terms, notifications, address)
  const tagged = (params: JsonRpc.JsonObject | undefined): JsonRpc.JsonObject =>
    withMeta(params, { [Meta.subscriptionId]: request.id })
  const acknowledged = JsonRpc.notification("notifications/subscriptions/acknowledged", tagged({ notifications }))
  const end = yield* core.audience.serve({
    group,
    address,
    send,
    greet: Effect.suspend(() => send(JSON.stringify(acknowledged))),
    select: (change) =>
      Effect.succeed(
        Changes.matches(notifications, change, core.hooks !== undefined)
          ? JsonRpc.notification(change.method, tagged(Translate.params(change.method, change.params, terms.revision)))
          : undefined
      )
  })
  // A result would tell the client that it has missed nothing.
  if (end === "cut")
    return yield* refuse(Code.InternalError, overLimit("What this subscriber left unread", "backlog", core.limits))
  return tagged(undefined)
}, Effect.scoped)

/** Checks a modern HTTP tool call's `Mcp-Param-*` headers against its arguments. */
const checkParamHeaders = (
  core: Core,
  { request, terms }: Job,
  headers: Headers
): Effect.Effect<string | undefined, unknown> => {
  const check = (byTool: ReturnType<Core["bindings"]["known"]>): string | undefined => {
    const bindings = byTool?.get(request.params?.name)
    return bindings && ParamHeaders.mismatch(bindings, request.params?.arguments, headers)
  }
  const list = core.handlerOf("tools/list")
  const known = core.bindings.known(terms.peer.caller)
  if (known !== undefined || list === undefined) return Effect.succeed(check(known))
  const page = (params: JsonRpc.JsonObject): Result =>
    list(params, new RequestContext(core, terms, { method: "tools/list", params }, undefined))
  const fault = Effect.map(core.bindings.load(terms.peer.caller, page), check)
  // The listing is the bridge's own idea, and must not fail a call that its server would serve.
  return core.hooks === undefined ? fault : Effect.orElseSucceed(fault, () => undefined)
}

const checked = (result: JsonRpc.JsonObject): Result =>
  !Predicate.isObject(result)
    ? Effect.die(new TypeError("A handler must return an object."))
    : result.resultType === "input_required"
      ? Effect.die(new TypeError("A handler asks for input with context.ask, which works in both eras."))
      : Effect.succeed(result)

/** Ends a handler's turn, and gives the result that asks its open questions, if it has any. */
const inputRequired = (core: Core, context: RequestContext, binding: () => unknown): Result | undefined => {
  const stopped = context.finish()
  if (stopped === undefined) return undefined
  const sealed = Effect.flatMap(stopped.carried, (carried) => core.seal.close(carried, binding()))
  return Effect.map(sealed, (requestState) => ({
    resultType: "input_required",
    inputRequests: stopped.questions,
    requestState
  }))
}

/** Runs one round of a handler. */
const run = (core: Core, job: Job, handler: Handler): Result => {
  const { request, terms } = job
  const context = new RequestContext(core, terms, request, job.send)
  let params = request.params ?? noParams
  const binding = (): unknown => [terms.peer.caller ?? null, request.method, { ...params, _meta: undefined }]
  let handled = Effect.suspend(() => handler(params, context))
  if (
    terms.revision.features.inputRounds &&
    (params.requestState !== undefined || params.inputResponses !== undefined)
  ) {
    const { requestState, inputResponses, ...rest } = params
    if (inputResponses !== undefined && !Predicate.isObject(inputResponses)) {
      return refuse(Code.InvalidParams, `"inputResponses" must be an object.`)
    }
    params = rest
    const opened = requestState === undefined ? Effect.undefined : core.seal.open(requestState, binding())
    handled = Effect.andThen(
      Effect.map(opened, (carried) => context.resume(carried, fieldsOf(inputResponses))),
      handled
    )
  }
  // A handler that has stopped to ask is answered with its questions, even if it caught the interruption.
  return Effect.matchCauseEffect(handled, {
    onSuccess: (result) => inputRequired(core, context, binding) ?? checked(result),
    onFailure: (cause) => inputRequired(core, context, binding) ?? Effect.failCause(cause)
  })
}

/** A refusal that came before the handler ran. Only then may a client be told -32020. */
class HeaderMismatch extends RpcError {}

const resultOf = (core: Core, job: Job): Result => {
  const { request, terms, headers } = job
  const { method } = request
  if (method === "initialize" || method === "server/discover") return describe(core, job)
  if (method === "subscriptions/listen") return listen(core, job)
  const handler = core.handlerOf(method)
  if (handler === undefined) return refuse(Code.MethodNotFound, `Method not found: ${quote(method)}.`)
  if (method === "tools/list") {
    return Effect.tap(run(core, job, handler), (page) => Effect.sync(() => core.bindings.note(terms.peer.caller, page)))
  }
  if (method !== "tools/call" || headers === undefined || terms.revision.era === "legacy")
    return run(core, job, handler)
  return Effect.flatMap(checkParamHeaders(core, job, headers), (fault) =>
    fault === undefined
      ? run(core, job, handler)
      : Effect.fail(new HeaderMismatch({ code: Code.HeaderMismatch, message: `Header mismatch: ${fault}` }))
  )
}

/** These codes tell a client that nothing ran and that it may send the request again, so a handler cannot use them. */
const masked = (error: JsonRpc.ErrorObject): JsonRpc.ErrorObject =>
  error.code === Code.UnsupportedVersion || error.code === Code.HeaderMismatch
    ? { ...error, code: Code.InternalError }
    : error

/** The response to a request, in its revision's shape. */
export const respond = (core: Core, job: Job): Effect.Effect<JsonRpc.Response> => {
  const { request, terms, rule } = job
  const { id, method } = request
  const { revision } = terms
  let result = Effect.suspend(() => resultOf(core, job))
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
    JsonRpc.result(id, Translate.result(method, body, revision, core.options.info))
  )
  return Effect.catchCause(translated, (cause) =>
    Effect.map(Outcome.errorOf(method, cause), (error) => {
      const refusedEarly = cause.reasons.some(
        (reason) => reason._tag === "Fail" && reason.error instanceof HeaderMismatch
      )
      return JsonRpc.error(id, Translate.error(method, refusedEarly ? error : masked(error), revision))
    })
  )
}
