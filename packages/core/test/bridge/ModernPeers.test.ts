import * as Effect from "effect/Effect"
import type { Server } from "mcp-negotiate"
import { readFileSync } from "node:fs"
import { describe, expect, test } from "vitest"
import { bridgeTo, form, run } from "./Rig.ts"
import { modern, scripted, tasksExtension, textClient } from "./Scripted.ts"

const tool = { name: "tool" }
const capabilities = { elicitation: {}, ...tasksExtension }
const question = { method: "elicitation/create", params: form("?") }
const asking = {
  resultType: "input_required",
  inputRequests: { colour: question, size: question },
  requestState: "opaque"
}
const task = { taskId: "t-1", status: "working", ttlMs: null }
const inputResponses = { colour: { action: "decline" }, unasked: 1 }

const far = scripted(modern, tasksExtension, {
  "tools/call": ({ params }) => ({ result: params.requestState ? { resultType: "task", ...task } : asking }),
  "tasks/get": () => ({ result: { resultType: "complete", ...task } }),
  "tasks/update": () => ({ result: { resultType: "complete" } }),
  "tasks/cancel": () => ({ result: { resultType: "complete" } }),
  "subscriptions/listen": ({ id, params }, { send }) => {
    const _meta = { "io.modelcontextprotocol/subscriptionId": id }
    const { taskIds, own } = params.notifications
    const notifications = { taskIds: taskIds.filter((taskId: string) => taskId === task.taskId), own }
    return send({ method: "notifications/subscriptions/acknowledged", params: { notifications, _meta } }).pipe(
      Effect.andThen(
        Effect.forEach(notifications.taskIds, () => send({ method: "notifications/tasks", params: { ...task, _meta } }))
      ),
      Effect.andThen(Effect.never)
    )
  }
})

describe.each(["stream", "http"] as const)("with the server on %s", (kind) => {
  test("two bridges take alternate rounds, and add nothing to either", () =>
    run(function* () {
      const server = yield* far
      const connect = Effect.flatMap(bridgeTo(server.host, kind), (bridge) =>
        textClient(bridge, "http", modern, capabilities)
      )
      const [first, second] = [yield* connect, yield* connect]
      expect((yield* first.request("tools/call", tool)).result).toEqual(asking)
      const retry = { ...tool, requestState: "opaque", inputResponses }
      expect((yield* second.request("tools/call", retry)).result).toEqual({ resultType: "task", ...task })
      expect(server.sent("tools/call")[1].params).toEqual(JSON.parse(second.paramsOf(retry)))
    }))

  test("requests that declare other capabilities reach the same process, each with its own", () =>
    run(function* () {
      const server = yield* far
      const client = yield* textClient(yield* bridgeTo(server.host, kind), "http", modern)
      for (const declared of [capabilities, tasksExtension])
        yield* client.request("tasks/get", { taskId: "t-1" }, "", declared)
      const declared = server
        .sent("tasks/get")
        .map(({ params }) => params._meta["io.modelcontextprotocol/clientCapabilities"])
      expect(declared).toEqual([capabilities, tasksExtension])
      expect(server.running.ever).toBe(kind === "stream" ? 1 : 0)
    }))

  test("a subscription has the server's own acknowledgement, and what follows it at once", () =>
    run(function* () {
      const client = yield* textClient(yield* bridgeTo((yield* far).host, kind), "stream", modern, capabilities)
      const params = client.paramsOf({ notifications: { taskIds: ["t-1", "t-2"], own: true } })
      yield* client.send({ id: "9007199254740993", method: "subscriptions/listen", params })
      expect((yield* client.next(() => true)).params.notifications).toEqual({ taskIds: ["t-1"], own: true })
      const change = yield* client.next(() => true)
      expect(change).toMatchObject({ method: "notifications/tasks", params: task })
      expect(change.text).toContain(`subscriptionId":9007199254740993`)
    }))
})

test.each(["tasks/get", "tasks/update", "tasks/cancel"])("%s arrives whole, with its routing header", (method) =>
  run(function* () {
    const server = yield* far
    const client = yield* textClient(yield* bridgeTo(server.host, "http"), "stream", modern, capabilities)
    yield* client.request(method, { taskId: "t-1", inputResponses })
    expect(server.sent(method)).toMatchObject([{ headers: { "mcp-name": "t-1" }, params: { inputResponses } }])
  })
)

describe("named callers", () => {
  const rig = Effect.gen(function* () {
    const server = yield* far
    const as = Effect.fnUntraced(function* (caller: string, secret = "fixture") {
      const bridge = yield* bridgeTo(server.host, "http", { secret })
      const near: Server.Server = { ...bridge, http: () => bridge.http({ authenticate: () => Effect.succeed(caller) }) }
      return yield* textClient(near, "http", modern, capabilities)
    })
    return { server, as }
  })

  test("can use their own requestState and task on any bridge with the secret, and nobody else can", () =>
    run(function* () {
      const { server, as } = yield* rig
      const { requestState } = (yield* (yield* as("ada")).request("tools/call", tool)).result
      const { taskId } = (yield* (yield* as("ada")).request("tools/call", { ...tool, requestState })).result
      expect((yield* (yield* as("ada")).request("tasks/get", { taskId })).result.taskId).toBe(taskId)
      const reached = () => server.heard.map(({ params }) => params?.requestState ?? params?.taskId).filter(Boolean)
      expect(reached()).toEqual(["opaque", "t-1"])

      for (const other of [yield* as("bob"), yield* as("ada", "another secret")]) {
        for (const state of [requestState, "opaque"])
          expect((yield* other.request("tools/call", { ...tool, requestState: state })).error.code).toBe(-32602)
        for (const method of ["tasks/get", "tasks/update", "tasks/cancel"])
          for (const id of [taskId, "t-1"])
            expect((yield* other.request(method, { taskId: id })).error.code).toBe(-32602)
      }
      expect((yield* (yield* as("ada")).request("tasks/get", { taskId: requestState })).error.code).toBe(-32602)
      expect(reached()).toHaveLength(2)
    }))

  // Sealed to "ada" under the secret "fixture". Never edit it: add a version.
  const saved = JSON.parse(readFileSync(new URL("../fixtures/caller-seal-v1.json", import.meta.url), "utf8"))

  test("keep what version 1 has sealed, and are refused a later version", () =>
    run(function* () {
      const client = yield* (yield* rig).as("ada")
      expect((yield* client.request("tools/call", { ...tool, requestState: saved.requestState })).result.taskId).toBe(
        saved.taskId
      )
      expect((yield* client.request("tasks/get", { taskId: saved.taskId })).result.status).toBe("working")
      expect((yield* client.request("tasks/get", { taskId: saved.taskId.replace("c1", "c2") })).error.code).toBe(-32602)
    }))

  test("hear only of their own tasks", () =>
    run(function* () {
      const { as } = yield* rig
      const [ada, bob] = [yield* as("ada"), yield* as("bob")]
      for (const client of [ada, bob])
        yield* client.start("subscriptions/listen", { notifications: { taskIds: [saved.taskId, "t-1"] } })
      expect((yield* bob.next(() => true)).params.notifications).toEqual({ taskIds: [] })
      expect((yield* ada.next(() => true)).params.notifications).toEqual({ taskIds: [saved.taskId] })
      expect((yield* ada.next(() => true)).params.taskId).toBe(saved.taskId)
    }))
})
