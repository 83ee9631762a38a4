/** A user's handlers as a server's backend. They write the newest revision's shapes, and run in rounds if they ask. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Changes from "../protocol/Changes.ts"
import { fieldsOf, quote } from "../protocol/Envelope.ts"
import { RpcError } from "../protocol/Errors.ts"
import type { Headers } from "../protocol/Headers.ts"
import * as JsonRpc from "../protocol/JsonRpc.ts"
import { askingMethods } from "../protocol/Rounds.ts"
import * as Tasks from "../protocol/Tasks.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import * as Translate from "../protocol/translate/Translate.ts"
import * as Outcome from "../runtime/Outcome.ts"
import * as ToolIndex from "../runtime/ToolIndex.ts"
import type { Handler } from "./Api.ts"
import type { Backend, Failure, Job } from "./Backend.ts"
import { OpenJob } from "./OpenJob.ts"
import { RequestContext } from "./RequestContext.ts"
import type { State } from "./State.ts"

type Result = Effect.Effect<JsonRpc.JsonObject, unknown>
/** The same as its client is to get it. */
type Served = Effect.Effect<JsonRpc.JsonObject, Failure>

const { Code } = JsonRpc
const noParams: JsonRpc.JsonObject = Object.freeze({})

const handlerOf = ({ handlers }: State, method: string): Handler | undefined =>
  handlers.get(method) ?? handlers.get("*")

/** Checks a modern HTTP tool call's `Mcp-Param-*` headers against its arguments. */
const checkParamHeaders = (
  state: State,
  { request, sender }: Job,
  headers: Headers
): Effect.Effect<JsonRpc.ErrorObject | undefined, unknown> => {
  const check = (index: ToolIndex.ToolIndex | undefined): JsonRpc.ErrorObject | undefined =>
    ToolIndex.mismatch(index, request.params, headers)
  const list = handlerOf(state, "tools/list")
  const known = state.bindings.known(sender.peer.caller)
  if (known !== undefined || list === undefined) return Effect.succeed(check(known))
  const page = (params: JsonRpc.JsonObject): Result => {
    const own = JsonRpc.request(request.id, "tools/list", params)
    return list(
      params,
      new RequestContext(state, new OpenJob(state, { request: own, sender, headers, send: undefined }))
    )
  }
  return Effect.map(state.bindings.load(sender.peer.caller, page), check)
}

const faultOf = (result: JsonRpc.JsonObject): string | undefined =>
  !Predicate.isObject(result)
    ? "A handler must return an object."
    : result.resultType === "input_required"
      ? "A handler asks for input with context.ask, which works in both eras."
      : undefined

/** A refusal that came before the handler ran. Only then may a client be told -32020. */
class HeaderMismatch extends RpcError {}

const failureOf = ({ request: { method }, sender }: Job, cause: Cause.Cause<unknown>): Served =>
  Effect.flatMap(Outcome.errorOf(method, cause), (error) => {
    const shape = Cause.squash(cause) instanceof HeaderMismatch ? Translate.error : Translate.handlerError
    return Effect.fail(shape(method, error, sender.revision))
  })

const refuse = (job: Job, code: number, message: string): Served =>
  failureOf(job, Cause.fail(new RpcError({ code, message })))

const shaped = ({ options }: State, { request, sender }: Job, result: JsonRpc.JsonObject): Served =>
  Effect.succeed(Translate.result(request.method, result, sender.revision, options.info))

/** What a `requestState` is bound to. */
const bindingOf = ({ request, sender }: Job, params: JsonRpc.JsonObject): unknown => [
  sender.peer.caller ?? null,
  request.method,
  { ...params, _meta: undefined }
]

/** The result that asks the open questions of a handler whose turn has ended, if it has any. */
const inputRequired = (
  state: State,
  job: Job,
  context: RequestContext,
  params: JsonRpc.JsonObject
): Served | undefined => {
  const stopped = context.finish()
  if (stopped === undefined) return undefined
  const sealed = Effect.flatMap(stopped.carried, (carried) => state.seal.close(carried, bindingOf(job, params)))
  return Effect.matchCauseEffect(sealed, {
    onSuccess: (requestState) =>
      shaped(state, job, { resultType: "input_required", inputRequests: stopped.questions, requestState }),
    onFailure: (cause) => failureOf(job, cause)
  })
}

const completed = (state: State, job: Job, result: JsonRpc.JsonObject): Served => {
  const fault = faultOf(result)
  if (fault !== undefined) return failureOf(job, Cause.die(new TypeError(fault)))
  if (job.request.method === "tools/list") state.bindings.note(job.sender.peer.caller, result)
  return shaped(state, job, result)
}

/** Runs one round of a handler. */
const run = (state: State, job: Job, handler: Handler): Served => {
  const { request, sender } = job
  const context = new RequestContext(state, job)
  let params = request.params ?? noParams
  let handled = Effect.suspend(() => handler(params, context))
  if (
    sender.revision.features.inputRounds &&
    (params.requestState !== undefined || params.inputResponses !== undefined) &&
    askingMethods.includes(request.method)
  ) {
    const { requestState, inputResponses, ...rest } = params
    if (inputResponses !== undefined && !Predicate.isObject(inputResponses)) {
      return refuse(job, Code.InvalidParams, `"inputResponses" must be an object.`)
    }
    params = rest
    const opened = requestState === undefined ? Effect.undefined : state.seal.open(requestState, bindingOf(job, params))
    handled = Effect.andThen(
      Effect.map(opened, (carried) => context.resume(carried, fieldsOf(inputResponses))),
      handled
    )
  }
  // A handler that has stopped to ask is answered with its questions, even if it caught the interruption.
  return Effect.matchCauseEffect(handled, {
    onSuccess: (result) => inputRequired(state, job, context, params) ?? completed(state, job, result),
    onFailure: (cause) => inputRequired(state, job, context, params) ?? failureOf(job, cause)
  })
}

const serve = (state: State, job: Job): Served => {
  const { request, sender, headers } = job
  const { method } = request
  if (method === "initialize" || method === "server/discover") {
    const server = { ...state.options, capabilities: state.capabilities }
    return shaped(state, job, Translate.description(method, server, sender.revision, state.config.modern))
  }
  const handler = handlerOf(state, method)
  if (handler === undefined) return refuse(job, Code.MethodNotFound, `Method not found: ${quote(method)}.`)
  if (method !== "tools/call" || headers === undefined || sender.revision.era === "legacy")
    return run(state, job, handler)
  return Effect.matchCauseEffectEager(checkParamHeaders(state, job, headers), {
    onSuccess: (fault) =>
      fault === undefined ? run(state, job, handler) : failureOf(job, Cause.fail(new HeaderMismatch(fault))),
    onFailure: (cause) => failureOf(job, cause)
  })
}

export const make = (state: State): Backend => ({
  serve: (job) => serve(state, job),

  watch: ({ sender }, filter) => {
    const honoured = Changes.honoured(filter, state.capabilities)
    const refusal = honoured.taskIds && Capabilities.refusal(Tasks.declaration, sender.peer.capabilities)
    return refusal === undefined ? Effect.succeed(honoured) : Effect.fail(refusal)
  },

  hear: (notification, { peer }, lifecycle) =>
    (lifecycle ? undefined : state.options.onNotification?.(notification, peer)) ?? Effect.void,

  ended: () => Effect.void
})
