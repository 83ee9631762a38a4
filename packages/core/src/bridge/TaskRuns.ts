/** A task that the bridge sees through to its result, for a client that cannot use it. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { fieldsOf, quote } from "../protocol/Envelope.ts"
import { type ClientError, RpcError } from "../protocol/Errors.ts"
import { Code, type JsonObject } from "../protocol/JsonRpc.ts"
import { questionsIn } from "../protocol/Rounds.ts"
import * as Tasks from "../protocol/Tasks.ts"
import { member } from "../protocol/Verbatim.ts"
import { failure } from "./Failures.ts"
import { askAll, type Line, type Outcome } from "./Line.ts"

/** What each request about a task has beside the task's id. */
type Envelope = JsonObject

const pollMs = { least: 50, usual: 1000, most: 60_000 }

/** How often in a row a request that only reads a task may be lost. */
const attempts = 3

/** How long the server has to name a task that is no longer wanted, and to take its cancellation. */
const farewellMs = 30_000

const pause = ({ pollIntervalMs, pollInterval = pollIntervalMs }: JsonObject): Effect.Effect<void> =>
  Effect.sleep(
    typeof pollInterval === "number" ? Math.min(Math.max(pollInterval, pollMs.least), pollMs.most) : pollMs.usual
  )

/** Reading a task changes nothing, so it needs no proof to be tried again. */
const read = (line: Line, method: string, params: JsonObject, left = attempts): Outcome =>
  Effect.catchIf(
    line.send(method, params),
    ({ _tag }) => left > 1 && (_tag === "OutcomeUnknown" || _tag === "ConnectionFailed"),
    () => Effect.delay(read(line, method, params, left - 1), pollMs.usual)
  )

/** The error of a request about a task is not the tool's, and must not pass for a sign that the tool did not run. */
const lost = (error: ClientError): ClientError =>
  error._tag === "RpcError"
    ? failure(
        `The server lost track of the task that this call became, so it may have run. It said ${quote(error.message)}.`
      )
    : error

const poll = (line: Line, named: JsonObject): Outcome => Effect.mapError(read(line, "tasks/get", named), lost)

const ended = ({ status, statusMessage }: JsonObject): RpcError =>
  failure(
    `The task that this call became ended as ${quote(status)}, with no result.${statusMessage === undefined ? "" : ` The server said ${quote(statusMessage)}.`}`
  )

/** A task that fails may leave no result to fetch, and then only its status says why. */
const withReason = (error: ClientError, { status, statusMessage: reason }: JsonObject): ClientError => {
  if (error._tag !== "RpcError" || error.code !== Code.InternalError || status !== "failed") return error
  if (typeof reason !== "string" || error.message.includes(reason) || reason.includes(error.message)) return error
  return new RpcError({ code: error.code, message: `${error.message} (${reason})`, data: error.data })
}

/** Sends the request that may start a task, and follows that task. If the call ends before the task, it is cancelled. */
const run = (
  line: Line,
  start: Outcome,
  taskOf: (result: JsonObject) => JsonObject,
  envelope: Envelope,
  follow: (params: JsonObject, onEnd: () => void) => Outcome
): Outcome =>
  Effect.suspend(() => {
    // It outlives a cancellation, because only its result names the task to cancel.
    const started = line.detach(start)
    let isOver = false
    const cancel = Effect.flatMap(Effect.map(Fiber.join(started), taskOf), ({ taskId }) =>
      typeof taskId === "string" && !isOver ? line.send("tasks/cancel", { ...envelope, taskId }) : Effect.void
    )
    const followed = Effect.flatMap(Fiber.join(started), (result) => {
      const task = taskOf(result)
      if (typeof task.taskId !== "string") return Effect.succeed(result)
      return follow({ ...envelope, taskId: task.taskId }, () => (isOver = true))
    })
    const farewell = Effect.ensuring(Effect.ignore(Effect.timeout(cancel, farewellMs)), Fiber.interrupt(started))
    return Effect.onError(followed, () => Effect.sync(() => line.detach(farewell)))
  })

/** Calls a tool of a 2025-11-25 server as a task. */
export const legacy = (line: Line, params: JsonObject): Outcome =>
  run(
    line,
    line.send("tools/call", { ...params, task: {} }),
    (result) => fieldsOf(result.task),
    {},
    Effect.fnUntraced(function* (named, onEnd) {
      let task = yield* poll(line, named)
      while (task.status === "working") task = yield* Effect.andThen(pause(task), poll(line, named))
      if (Tasks.hasEnded(task)) onEnd()
      if (task.status === "cancelled") return yield* ended(task)
      // This waits for the end, and brings the task's questions with it.
      return yield* Effect.mapError(read(line, "tasks/result", named), (error) => withReason(error, task))
    })
  )

/** Sends a round of a tool call that declares the extension, and gives its result, or that of the task that it starts. */
export const modern = (line: Line, round: Outcome, envelope: Envelope): Outcome =>
  run(
    line,
    round,
    (result) => (result.resultType === "task" ? result : {}),
    envelope,
    Effect.fnUntraced(function* (named, onEnd) {
      const answered = new Set<string>()
      let task = yield* poll(line, named)
      while (!Tasks.hasEnded(task)) {
        const questions = questionsIn(task).filter(([key]) => !answered.has(key))
        for (const [key] of questions) answered.add(key)
        if (questions.length === 0) yield* pause(task)
        else {
          const inputResponses = yield* askAll(line, questions)
          yield* Effect.mapError(line.send("tasks/update", { ...named, inputResponses }), lost)
        }
        task = yield* poll(line, named)
      }
      onEnd()
      if (task.status === "completed") return { ...fieldsOf(task.result), resultType: "complete" }
      const error = fieldsOf(task.error)
      if (typeof error.message !== "string") return yield* ended(task)
      const code = typeof error.code === "number" ? error.code : Code.InternalError
      return yield* new RpcError({ code, message: error.message, data: member(error, "data") })
    })
  )
