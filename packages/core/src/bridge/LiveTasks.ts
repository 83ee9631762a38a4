/** The tasks that clients have been given and have not seen end. Their connection may be all that keeps them. */
import type * as Clock from "effect/Clock"
import { fieldsOf } from "../protocol/Envelope.ts"
import type { JsonObject } from "../protocol/JsonRpc.ts"
import * as Tasks from "../protocol/Tasks.ts"

export interface LiveTasks {
  /** Takes in a result, or the params of a notification, that has gone to a client. */
  readonly note: (method: string, body: JsonObject) => void
  readonly end: (taskId: unknown) => void
  readonly any: () => boolean
}

/** A client may never come back for its task, so one counts for no longer than this after it was last heard of. */
const longestMs = 24 * 3_600_000

/** One live task is enough to keep a connection, so the oldest of too many can be forgotten. */
const capacity = 1000

export const make = (clock: Clock.Clock): LiveTasks => {
  const expiries = new Map<unknown, number>()
  return {
    note: (method, body) => {
      const task = Tasks.owns(method) || body.resultType === "task" ? body : fieldsOf(body.task)
      if (typeof task.taskId !== "string" || typeof task.status !== "string") return
      expiries.delete(task.taskId)
      if (Tasks.hasEnded(task)) return
      const ttl = task.ttlMs ?? task.ttl
      // It runs from the task's creation, but by the server's clock. Counting from now errs on the safe side.
      const left = typeof ttl === "number" ? Math.min(ttl, longestMs) : longestMs
      expiries.set(task.taskId, clock.currentTimeMillisUnsafe() + left)
      if (expiries.size > capacity) expiries.delete(expiries.keys().next().value)
    },
    end: (taskId) => void expiries.delete(taskId),
    any: () => [...expiries.values()].some((expires) => expires > clock.currentTimeMillisUnsafe())
  }
}
