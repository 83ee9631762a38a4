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

const { Code } = JsonRpc
const noParams: JsonRpc.JsonObject = Object.freeze({})

const refuse = (code: number, message: string): Effect.Effect<never, RpcError> =>
  Effect.fail(new RpcError({ code, message }))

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

const checked = (result: JsonRpc.JsonObject): Result =>
  !Predicate.isObject(result)
    ? Effect.die(new TypeError("A handler must return an object."))
    : result.resultType === "input_required"
      ? Effect.die(new TypeError("A handler asks for input with context.ask, which works in both eras."))
      : Effect.succeed(result)

/** The result that asks the open questions of a handler whose turn has ended, if it has any. */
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
  const context = new RequestContext(state, job)
  let params = request.params ?? noParams
  const binding = (): unknown => [sender.peer.caller ?? null, request.method, { ...params, _meta: undefined }]
  let handled = Effect.suspend(() => handler(params, context))
  if (
    sender.revision.features.inputRounds &&
    (params.requestState !== undefined || params.inputResponses !== undefined) &&
    askingMethods.includes(request.method)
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
  if (method === "initialize" || method === "server/discover") {
    const server = { ...state.options, capabilities: state.capabilities }
    return Effect.succeed(Translate.description(method, server, sender.revision, state.config.modern))
  }
  const handler = handlerOf(state, method)
  if (handler === undefined) return refuse(Code.MethodNotFound, `Method not found: ${quote(method)}.`)
  if (method === "tools/list") {
    return Effect.tap(run(state, job, handler), (page) =>
      Effect.sync(() => state.bindings.note(sender.peer.caller, page))
    )
  }
  if (method !== "tools/call" || headers === undefined || sender.revision.era === "legacy")
    return run(state, job, handler)
  return Effect.flatMap(checkParamHeaders(state, job, headers), (fault) =>
    fault === undefined ? run(state, job, handler) : Effect.fail(new HeaderMismatch(fault))
  )
}

const failureOf = ({ request: { method }, sender }: Job, cause: Cause.Cause<unknown>): Effect.Effect<never, Failure> =>
  Effect.flatMap(Outcome.errorOf(method, cause), (error) => {
    const shape = Cause.squash(cause) instanceof HeaderMismatch ? Translate.error : Translate.handlerError
    return Effect.fail(shape(method, error, sender.revision))
  })

export const make = (state: State): Backend => ({
  serve: (job) =>
    Effect.matchCauseEffect(
      Effect.suspend(() => resultOf(state, job)),
      {
        onSuccess: (body) =>
          Effect.succeed(Translate.result(job.request.method, body, job.sender.revision, state.options.info)),
        onFailure: (cause) => failureOf(job, cause)
      }
    ),

  watch: ({ sender }, filter) => {
    const honoured = Changes.honoured(filter, state.capabilities)
    const refusal = honoured.taskIds && Capabilities.refusal(Tasks.declaration, sender.peer.capabilities)
    return refusal === undefined ? Effect.succeed(honoured) : Effect.fail(refusal)
  },

  hear: (notification, { peer }, lifecycle) =>
    (lifecycle ? undefined : state.options.onNotification?.(notification, peer)) ?? Effect.void,

  ended: () => Effect.void
})
