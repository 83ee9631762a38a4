/** The tasks that clients have been given and have not had the outcome of. Their connection may be all that keeps them. */
import * as Cause from "effect/Cause"
import type * as Clock from "effect/Clock"
import * as Exit from "effect/Exit"
import { fieldsOf } from "../protocol/Envelope.ts"
import { Code, type JsonObject, type Request } from "../protocol/JsonRpc.ts"
import type { Era } from "../protocol/Revision.ts"
import * as Tasks from "../protocol/Tasks.ts"

export interface LiveTasks {
  /** Takes in a result, or the params of a notification, that goes to a client. */
  readonly note: (method: string, body: JsonObject, era: Era) => void
  /** Takes in the server's answer to a request. */
  readonly answered: (request: Request, answer: Exit.Exit<JsonObject, unknown>, era: Era) => void
  readonly any: () => boolean
}

/** A client may never come back for its task, so one counts for no longer than this after it was last heard of. */
const longestMs = 24 * 3_600_000

/** One live task is enough to keep a connection, so the oldest of too many can be forgotten. */
const capacity = 1000

export const make = (clock: Clock.Clock): LiveTasks => {
  const expiries = new Map<unknown, number>()
  const note: LiveTasks["note"] = (method, body, era) => {
    const task = Tasks.owns(method) || body.resultType === "task" ? body : fieldsOf(body.task)
    if (typeof task.taskId !== "string" || typeof task.status !== "string") return
    if (Tasks.owns(method) && Tasks.hasEnded(task)) {
      // A modern task's result has come with its status, and a legacy one's has yet to be fetched.
      if (era === "modern" || task.status === "cancelled") expiries.delete(task.taskId)
      return
    }
    // A map is in the order of its insertions, so this makes the task the newest.
    expiries.delete(task.taskId)
    const ttl = task.ttlMs ?? task.ttl
    // It runs from the task's creation, but by the server's clock. Counting from now errs on the safe side.
    const left = typeof ttl === "number" ? Math.min(ttl, longestMs) : longestMs
    expiries.set(task.taskId, clock.currentTimeMillisUnsafe() + left)
    if (expiries.size > capacity) expiries.delete(expiries.keys().next().value)
  }
  return {
    note,
    answered: ({ method, params }, answer, era) => {
      const isUnknown = Exit.isFailure(answer) && fieldsOf(Cause.squash(answer.cause)).code === Code.InvalidParams
      if (method === "tasks/result" || (method === "tasks/get" && isUnknown)) expiries.delete(params?.taskId)
      else if (Exit.isSuccess(answer)) note(method, answer.value, era)
    },
    any: () => [...expiries.values()].some((expires) => expires > clock.currentTimeMillisUnsafe())
  }
}
