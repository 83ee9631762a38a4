/** The requests that one call becomes. It is one, unless the server needs something that its client's era cannot do. */
import * as Effect from "effect/Effect"
import { mayNeedLegacyTask, needsModernTask } from "../machines/client/call/Proof.ts"
import { fieldsOf, Meta, quote, withMeta } from "../protocol/Envelope.ts"
import { type ClientError, RpcError } from "../protocol/Errors.ts"
import { Code, type JsonObject } from "../protocol/JsonRpc.ts"
import { overLimit } from "../protocol/Limits.ts"
import * as Rounds from "../protocol/Rounds.ts"
import * as Tasks from "../protocol/Tasks.ts"
import * as Between from "../protocol/translate/Between.ts"
import * as Capabilities from "../protocol/translate/Capabilities.ts"
import { itemsOf, omit } from "../protocol/translate/Edit.ts"
import { urlElicitationRequired, withoutEnvelope } from "../protocol/translate/Translate.ts"
import { envelopeOf } from "../protocol/Wording.ts"
import { anonymous } from "../client/RequestEncoder.ts"
import { failure } from "./Failures.ts"
import { askAll, type Line, type Outcome } from "./Line.ts"
import { patienceMs } from "./Listing.ts"
import * as TaskRuns from "./TaskRuns.ts"

const isRpc = (error: ClientError): error is RpcError => error._tag === "RpcError"

/** The `_meta` of a legacy client that could use the tasks extension. */
const envelopeWithTasks = ({ sender: { peer }, pair }: Line): JsonObject => {
  const extensions = { ...fieldsOf(peer.capabilities.extensions), [Tasks.extension]: {} }
  return envelopeOf(pair.server, {
    info: peer.clientInfo ?? anonymous,
    capabilities: { ...peer.capabilities, extensions }
  })
}

/**
 * One round of a legacy client's call to a modern server. The extension is declared only to a tool that cannot do
 * without it, because a task has no progress and no logs.
 */
const round = (line: Line, method: string, params: JsonObject, continues: boolean): Outcome => {
  const sent = line.send(method, params, continues)
  if (method !== "tools/call" || !Tasks.hasExtension(line.capabilities)) return sent
  return Effect.catchIf(
    sent,
    (error) => isRpc(error) && needsModernTask(error),
    () => {
      const _meta = envelopeWithTasks(line)
      return TaskRuns.modern(line, line.send(method, withMeta(params, _meta), continues), { _meta })
    }
  )
}

/** A legacy client's call to a modern server, through all its rounds. */
const inRounds = Effect.fnUntraced(function* (line: Line, method: string, own: JsonObject) {
  const { limits, sender } = line
  // Rounds and tasks are for the bridge to ask for, so the client cannot bring another caller's state.
  const bare = withoutEnvelope(Rounds.askingMethods.includes(method) ? omit(own, [...Rounds.roundKeys, "task"]) : own)
  const params = sender.logLevel === undefined ? bare : withMeta(bare, { [Meta.logLevel]: sender.logLevel })
  let result = yield* round(line, method, params, false)
  for (let [rounds, waits] = [0, 0]; result.resultType === "input_required"; rounds++) {
    if (rounds >= limits.inputRounds) return yield* failure(overLimit(`The call of ${method}`, "inputRounds", limits))
    const questions = Rounds.questionsIn(result)
    if (questions.length === 0) yield* Effect.sleep(Rounds.pauseMs(waits++))
    else waits = 0
    const inputResponses = questions.length === 0 ? undefined : yield* askAll(line, questions)
    result = yield* round(line, method, { ...params, inputResponses, requestState: result.requestState }, true)
  }
  if ((result.resultType ?? "complete") === "complete") return result
  return yield* failure(
    `The server answered with the resultType ${quote(result.resultType)}, which no legacy client can read.`
  )
})

/** A call to a legacy server from a client that cannot use its tasks. */
const withoutTasks = (line: Line, method: string, own: JsonObject): Outcome => {
  if (method !== "tools/call" || !Tasks.takesTools(line.capabilities)) return line.send(method, own)
  const params = omit(own, ["task"])
  const { needsTask, renew } = line.listing
  const asTask = Effect.suspend(() => TaskRuns.legacy(line, params))
  const plainly = Effect.catchIf(
    line.send(method, params),
    (error) => isRpc(error) && mayNeedLegacyTask(error),
    (error) =>
      Effect.flatMap(Effect.andThen(Effect.timeoutOption(renew, patienceMs), needsTask(params.name)), (is) =>
        is ? asTask : Effect.fail(error)
      )
  )
  return Effect.flatMap(needsTask(params.name), (is) => (is ? asTask : plainly))
}

/**
 * A modern client has no error for "open these pages and call again", so it is asked to. Its consent to each of them is
 * its own wish to call again.
 */
const withUrlQuestions = (line: Line, attempt: Outcome): Outcome =>
  Effect.catchIf(attempt, isRpc, (error): Outcome => {
    const wanted = error.code === urlElicitationRequired ? itemsOf(fieldsOf(error.data).elicitations).map(fieldsOf) : []
    if (wanted.length === 0 || wanted.some(({ url }) => typeof url !== "string")) return Effect.fail(error)
    const questions = wanted.map(
      (params, at) => [String(at), { method: "elicitation/create", params: { ...params, mode: "url" } }] as const
    )
    return Effect.flatMap(askAll(line, questions), (answers) =>
      Object.values(answers).every(({ action }) => action === "accept")
        ? withUrlQuestions(line, attempt)
        : Effect.fail(error)
    )
  })

const opensUrls = ({ sender: { peer } }: Line, method: string): boolean =>
  peer.era === "modern" &&
  Rounds.askingMethods.includes(method) &&
  Capabilities.missing({ elicitation: { url: {} } }, peer.capabilities) === undefined

/** Carries out a call. Its outcome is in the server's revision. */
export const run = (line: Line, method: string, params: JsonObject): Outcome => {
  const { pair } = line
  if (Between.sharesTasks(pair)) {
    return line.send(method, params, Between.isModern(pair) && params.requestState !== undefined)
  }
  // The server's tasks are then the bridge's own, and may be other clients'.
  if (Tasks.owns(method) && (pair.server.era === "modern" || line.capabilities.tasks !== undefined)) {
    const message = `Method not found: this client and the server have no kind of task in common, so there is no ${quote(method)}.`
    return Effect.fail(new RpcError({ code: Code.MethodNotFound, message }))
  }
  if (pair.server.era === "modern") return inRounds(line, method, params)
  const attempt = withoutTasks(line, method, params)
  return opensUrls(line, method) ? withUrlQuestions(line, attempt) : attempt
}
