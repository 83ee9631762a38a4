/**
 * Keeps named callers apart. The server sees only the bridge, so what it hands out to one caller, a `requestState` or a
 * task's id, would work for any other. For a modern client the bridge seals each to its caller, and holds nothing. A
 * legacy task's id is in all its messages and in `tasks/list`, so the bridge remembers whose it is instead.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { fieldsOf } from "../protocol/Envelope.ts"
import type { RpcError } from "../protocol/Errors.ts"
import { Code, type JsonObject } from "../protocol/JsonRpc.ts"
import * as Tasks from "../protocol/Tasks.ts"
import { itemsOf } from "../protocol/translate/Edit.ts"
import type { Backend, Job, Tell } from "../server/Backend.ts"
import * as CallerSeal from "./CallerSeal.ts"

/** The legacy tasks whose callers are remembered. The oldest makes room. */
const capacity = 100_000

/** The same job with other params. Its `send` must go on following the original's. */
const withParams = (job: Job, params: JsonObject): Job => ({
  request: { ...job.request, params },
  sender: job.sender,
  headers: job.headers,
  get send() {
    return job.send
  },
  notify: (method, body) => job.notify(method, body),
  keep: () => job.keep()
})

/** Seals or opens one member, if it is there. */
const change = (
  how: CallerSeal.Change,
  caller: string,
  member: CallerSeal.Member | undefined,
  body: JsonObject
): Effect.Effect<JsonObject, RpcError> =>
  member === undefined || body[member] === undefined
    ? Effect.succeed(body)
    : Effect.map(how(caller, member, body[member]), (value) => ({ ...body, [member]: value }))

/** Wraps a backend. Requests from no named caller pass through. */
export const apart = (backend: Backend, secret: string | undefined): Backend => {
  const { close, open } = CallerSeal.make(secret)
  const given = new Set<string>()

  const serveModern = Effect.fnUntraced(function* (job: Job, caller: string) {
    const { method, params = {} } = job.request
    const own = yield* change(open, caller, Tasks.owns(method) ? "taskId" : "requestState", params)
    const result = yield* backend.serve(withParams(job, own))
    if (Tasks.owns(method) || result.resultType === "task") return yield* change(close, caller, "taskId", result)
    return yield* change(close, caller, result.resultType === "input_required" ? "requestState" : undefined, result)
  })

  const serveLegacy = (job: Job, caller: string): ReturnType<Backend["serve"]> => {
    const { method, params } = job.request
    const keyOf = (task: unknown): string => JSON.stringify([caller, fieldsOf(task).taskId])
    if (Tasks.owns(method) && params?.taskId !== undefined && !given.has(keyOf(params))) {
      return Effect.fail({
        code: Code.InvalidParams,
        message: "Task not found: this caller was given no task with that id."
      })
    }
    return Effect.map(backend.serve(job), (result) => {
      if (params?.task !== undefined && result.task !== undefined) given.add(keyOf(result.task))
      if (given.size > capacity) given.delete(given.keys().next().value as string)
      return method === "tasks/list"
        ? { ...result, tasks: itemsOf(result.tasks).filter((task) => given.has(keyOf(task))) }
        : result
    })
  }

  const watch = Effect.fnUntraced(function* (job: Job, filter: JsonObject, tell: Tell) {
    const { caller } = job.sender.peer
    if (caller === undefined || filter.taskIds === undefined) return yield* backend.watch(job, filter, tell)
    // Another caller's task is left out of the acknowledgement, as one that does not exist would be.
    const opened = yield* Effect.forEach(itemsOf(filter.taskIds), (id) => Effect.option(open(caller, "taskId", id)))
    const honoured = yield* backend.watch(job, { ...filter, taskIds: opened.flatMap(Option.toArray) }, (told) =>
      Tasks.owns(told.method)
        ? Effect.flatMap(close(caller, "taskId", told.params?.taskId), (taskId) =>
            tell({ ...told, params: { ...told.params, taskId } })
          )
        : tell(told)
    )
    if (honoured.taskIds === undefined) return honoured
    return {
      ...honoured,
      taskIds: yield* Effect.forEach(itemsOf(honoured.taskIds), (id) => close(caller, "taskId", id))
    }
  })

  return {
    ...backend,
    watch,
    serve: (job) => {
      const { caller, era } = job.sender.peer
      return caller === undefined
        ? backend.serve(job)
        : era === "modern"
          ? serveModern(job, caller)
          : serveLegacy(job, caller)
    }
  }
}
