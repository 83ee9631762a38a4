import * as Effect from "effect/Effect"
import * as TestClock from "effect/testing/TestClock"
import type { JsonObject } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import { accept, answering, bridgeTo, form, passing, run } from "./Rig.ts"
import { modern, scripted, tasksExtension, textClient } from "./Scripted.ts"

const old = "2025-11-25"
const tool = { name: "tool" }
const content = [{ type: "text", text: "done" }]
const related = { "io.modelcontextprotocol/related-task": { taskId: "t-1" } }
const tasks = { cancel: {}, list: {}, requests: { tools: { call: {} } } }
const task = (status: string, more?: JsonObject) => ({ taskId: "t-1", status, ...more })
const listed = { tools: [{ ...tool, execution: { taskSupport: "required" } }] }

type Scripts = Parameters<typeof scripted>[2]

const legacyServer = (scripts?: Scripts) =>
  scripted(
    old,
    { tools: {}, tasks, ...tasksExtension },
    {
      "tools/list": () => ({ result: listed }),
      "tools/call": ({ params }) =>
        params.task && params.name === "tool"
          ? { result: { task: task("working") } }
          : { error: { code: -32601, message: "As a task." } },
      "tasks/get": (_, { send }) =>
        Effect.as(send({ method: "notifications/tasks/status", params: task("completed") }), {
          result: task("completed")
        }),
      "tasks/result": () => ({ result: { content, _meta: related } }),
      "tasks/cancel": () => ({ result: task("cancelled") }),
      ...scripts
    }
  )

describe.each(["stream", "http"] as const)("a legacy server on %s with a tool that requires a task", (kind) => {
  const rig = Effect.fnUntraced(function* (near: string, scripts?: Scripts, capabilities?: JsonObject) {
    const server = yield* legacyServer(scripts)
    return { server, client: yield* textClient(yield* bridgeTo(server.host, kind), "stream", near, capabilities) }
  })

  test.each([modern, "2025-06-18"])("shows a %s client no task, and gives it the tool's result", (near) =>
    run(function* () {
      const { server, client } = yield* rig(near, {}, { tasks: { list: {} }, ...tasksExtension })
      expect((yield* client.request("tools/list")).result.tools).toEqual([tool])
      expect((yield* client.request("tools/call", tool)).result).toMatchObject({ content })
      expect(client.heard.map(({ text }) => text).join()).not.toMatch(/task/i)
      expect(server.sent("initialize")[0].params.capabilities).toEqual({})
      expect(server.sent("tools/call")).toHaveLength(1)
      for (const method of ["tasks/list", "tasks/result"])
        expect((yield* client.request(method)).error.code).toBe(-32601)
    })
  )

  test("leaves its tasks to a session that has them, with their progress", () =>
    run(function* () {
      const progress = { method: "notifications/progress", params: { progressToken: 7, progress: 1 } }
      const { server, client } = yield* rig(
        old,
        { "tasks/get": (_, { send }) => Effect.as(send(progress), { result: task("working") }) },
        { tasks: { list: {} } }
      )
      expect(client.described.result.capabilities.tasks).toEqual(tasks)
      expect(server.sent("initialize")[0].params.capabilities).toEqual({ tasks: { list: {} } })
      expect((yield* client.request("tools/list")).result).toEqual(listed)
      expect((yield* client.request("tools/call", { ...tool, task: {} }, `"progressToken":7`)).result).toEqual({
        task: task("working")
      })
      yield* client.request("tasks/get", { taskId: "t-1" })
      expect([server.sent("tools/call")[0].params._meta, client.heard.at(-2)]).toMatchObject([
        { progressToken: 7 },
        progress
      ])
      expect((yield* client.request("tasks/result", { taskId: "t-1" })).result).toEqual({ content, _meta: related })
    }))

  test("brings a modern client the task's question", () =>
    run(function* () {
      const { client } = yield* rig(
        modern,
        {
          "tasks/get": () => ({ result: task("input_required") }),
          "tasks/result": (_, { send, answer }) =>
            Effect.andThen(
              send({ id: 1, method: "elicitation/create", params: { ...form("?"), _meta: related } }),
              Effect.map(answer, ({ result }) => ({ result }))
            )
        },
        { elicitation: {} }
      )
      const first = yield* client.request("tools/call", tool)
      expect(Object.values(first.result.inputRequests)).toEqual([{ method: "elicitation/create", params: form("?") }])
      expect(
        (yield* client.request("tools/call", { ...tool, ...answering(first, accept("yes")) })).result
      ).toMatchObject(accept("yes"))
    }))

  test.each([0, 3000])("has the task cancelled with its call, though it took %i ms to name it", (ms) =>
    run(function* () {
      const { server, client } = yield* rig(modern, {
        "tools/call": () => Effect.delay(Effect.succeed({ result: { task: task("working") } }), ms),
        "tasks/get": () => ({ result: task("working", { pollInterval: 400 }) })
      })
      yield* client.send({ id: 9, method: "tools/call", params: client.paramsOf(tool) })
      yield* passing(1000, 100)
      yield* client.send({ method: "notifications/cancelled", params: { requestId: 9 } })
      yield* passing(5000, 100)
      expect(server.sent("tasks/cancel").map(({ params }) => params)).toEqual([{ taskId: "t-1" }])
      expect(server.sent("tasks/get")).toHaveLength(ms === 0 ? 3 : 0)
    })
  )

  test("has the task cancelled before its connection closes", () =>
    run(function* () {
      const server = yield* legacyServer({ "tasks/get": () => ({ result: task("working") }) })
      const host = Effect.gen(function* () {
        const client = yield* textClient(yield* bridgeTo(server.host, kind), "stream", modern)
        yield* Effect.andThen(client.start("tools/call", tool), passing(100, 100))
      })
      yield* Effect.scoped(host)
      expect(server.sent("tasks/cancel")).toHaveLength(1)
    }))

  test("gives its own error for an unknown tool though its listing hangs", () =>
    run(function* () {
      const { client } = yield* rig(modern, { "tools/list": () => Effect.never })
      yield* Effect.andThen(client.start("tools/call", { name: "unknown" }), passing(4000, 500))
      expect((yield* client.response).error.code).toBe(-32601)
    }))

  test("is sent the call again as a task only if its listing, though late, says that it must be one", () =>
    run(function* () {
      const { server, client } = yield* rig(modern, {
        "tools/list": () => Effect.delay(Effect.succeed({ result: listed }), 3500)
      })
      for (const name of ["tool", "unknown"]) {
        yield* Effect.andThen(client.start("tools/call", { name }), passing(6000, 500))
        expect(yield* client.response).toMatchObject(
          name === "tool" ? { result: { content } } : { error: { code: -32601 } }
        )
      }
      expect(server.sent("tools/call").map(({ params }) => [params.name, "task" in params])).toEqual([
        ["tool", false],
        ["tool", true],
        ["unknown", false]
      ])
    }))

  test.each([
    ["fails", { "tasks/result": () => ({ error: { code: 7, message: "Broke." } }) }, 7, /^Broke/],
    [
      "fails and leaves no result",
      {
        "tasks/get": () => ({ result: task("failed", { statusMessage: "Disk full." }) }),
        "tasks/result": () => ({ error: { code: -32603, message: "No result." } })
      },
      -32603,
      /Disk full/
    ],
    ["is cancelled by its server", { "tasks/get": () => ({ result: task("cancelled") }) }, -32603, /cancelled/],
    ["is lost", { "tasks/get": () => ({ error: { code: -32602, message: "Unknown task." } }) }, -32603, /may have run/]
  ])("fails the call when the task %s", (_, scripts, code, message) =>
    run(function* () {
      const { server, client } = yield* rig(modern, scripts)
      expect((yield* client.request("tools/call", tool)).error).toEqual({
        code,
        message: expect.stringMatching(message)
      })
      expect(server.sent("tools/call")).toHaveLength(1)
    })
  )
})

test("a named caller's session reaches only the legacy tasks that the caller was given", () =>
  run(function* () {
    const server = yield* legacyServer({ "tasks/list": () => ({ result: { tasks: [task("working")] } }) })
    const bridge = yield* bridgeTo(server.host, "http")
    const as = (caller: string) =>
      textClient({ ...bridge, http: () => bridge.http({ authenticate: () => Effect.succeed(caller) }) }, "http", old)
    yield* (yield* as("ada")).request("tools/call", { ...tool, task: {} })
    const [ada, bob] = [yield* as("ada"), yield* as("bob")]
    expect((yield* bob.request("tasks/list")).result.tasks).toEqual([])
    expect((yield* bob.request("tasks/result", { taskId: "t-1" })).error.code).toBe(-32602)
    expect((yield* ada.request("tasks/list")).result.tasks).toHaveLength(1)
    expect((yield* ada.request("tasks/result", { taskId: "t-1" })).result).toMatchObject({ content })
  }))

describe("a legacy client of a modern server with the extension", () => {
  const needs = (requiredCapabilities: JsonObject) => ({
    error: { code: -32021, message: "Missing.", data: { requiredCapabilities } }
  })
  const declares = ({ params }: { params: { _meta: JsonObject } }) =>
    JSON.stringify(params._meta).includes("modelcontextprotocol/tasks")
  const rig = Effect.fnUntraced(function* (states: Array<JsonObject>, required: JsonObject = tasksExtension) {
    const server = yield* scripted(modern, tasksExtension, {
      "tools/call": (message) =>
        declares(message) ? { result: { resultType: "task", ...task("working") } } : needs(required),
      "tasks/get": () => ({ result: { resultType: "complete", ...(states.length > 1 ? states.shift() : states[0]) } }),
      "tasks/update": () => ({ result: { resultType: "complete" } }),
      "tasks/cancel": () => ({ result: { resultType: "complete" } })
    })
    const client = yield* textClient(yield* bridgeTo(server.host, "http"), "stream", old, {
      elicitation: {},
      ...tasksExtension
    })
    return { server, client }
  })

  test("is shown no task, and gets the result and the questions of a tool that needs one", () =>
    run(function* () {
      const asking = task("input_required", {
        inputRequests: { q: { method: "elicitation/create", params: form("?") } }
      })
      const { server, client } = yield* rig([asking, asking, task("completed", { result: { content } })])
      yield* client.start("tools/call", tool)
      yield* client.send({ id: (yield* client.next(() => true)).id, result: accept("yes") })
      yield* passing(2000, 500)
      expect((yield* client.response).result).toEqual({ content })
      expect(client.heard.map(({ text }) => text).join()).not.toMatch(/task/i)
      expect(server.sent("tools/call").map(declares)).toEqual([false, true])
      expect(server.sent("tasks/update")).toMatchObject([{ params: { inputResponses: { q: accept("yes") } } }])
      expect([...server.sent("tasks/get"), ...server.sent("tasks/update")].every(declares)).toBe(true)
      expect((yield* client.request("tasks/get", { taskId: "t-1" })).error.code).toBe(-32601)
    }))

  test("cannot bring a round's state or ask for a task", () =>
    run(function* () {
      const { server, client } = yield* rig([], { sampling: {} })
      yield* client.request("tools/call", { ...tool, requestState: "another's", inputResponses: {}, task: {} })
      expect(Object.keys(server.sent("tools/call")[0].params)).toEqual(["name", "_meta"])
    }))

  test("gets a failed task's error", () =>
    run(function* () {
      const error = { code: 7, message: "Broke.", data: [1] }
      expect((yield* (yield* rig([task("failed", { error })])).client.request("tools/call", tool)).error).toEqual(error)
    }))

  test("cancels the task with its call", () =>
    run(function* () {
      const { server, client } = yield* rig([task("working")])
      yield* Effect.andThen(client.send({ id: 9, method: "tools/call", params: tool }), passing(1000, 500))
      yield* Effect.andThen(
        client.send({ method: "notifications/cancelled", params: { requestId: 9 } }),
        passing(1000, 500)
      )
      expect(server.sent("tasks/cancel")).toHaveLength(1)
    }))

  test.each([{ sampling: {} }, { sampling: {}, ...tasksExtension }])(
    "has its call sent once if the tool needs %j",
    (required) =>
      run(function* () {
        const { server, client } = yield* rig([], required)
        expect([(yield* client.request("tools/call", tool)).error.code, server.sent("tools/call").length]).toEqual([
          -32021, 1
        ])
      })
  )
})

describe.each([
  [modern, { resultType: "task", ...task("working", { ttlMs: 7_200_000 }) }],
  [old, { task: task("working", { ttl: 7_200_000 }) }]
])("the connection of a %s HTTP client with a live task", (version, created) => {
  const rig = Effect.gen(function* () {
    const server = yield* scripted(
      version,
      { tasks, ...tasksExtension },
      {
        "tools/call": () => ({ result: created }),
        "tasks/result": () => ({ result: { content } }),
        "tasks/get": () => ({ result: { resultType: "complete", ...task("completed") } })
      }
    )
    const bridge = yield* bridgeTo(server.host, "stream", { connections: 1 })
    const client = yield* textClient(bridge, "http", version, tasksExtension)
    yield* client.request("tools/call", tool)
    return { server, bridge, client }
  })

  test("is neither closed as idle nor given to another client, until the client has the task's result", () =>
    run(function* () {
      const { server, bridge, client } = yield* rig
      yield* TestClock.adjust("100 minutes")
      expect((yield* textClient(bridge, "http", old)).described.error.message).toContain("connections limit")
      expect((yield* client.request("tasks/get", { taskId: "t-1" })).result.status).toBe("completed")
      if (version === old) {
        yield* TestClock.adjust("19 minutes")
        expect((yield* textClient(bridge, "http", old)).described.error.message).toContain("connections limit")
        yield* client.request("tasks/result", { taskId: "t-1" })
      }
      expect(server.running).toEqual({ now: 1, ever: 1 })
      yield* passing(31 * 60_000, 60_000)
      expect(server.running.now).toBe(0)
    }))

  test("is closed when the task has expired", () =>
    run(function* () {
      const { server } = yield* rig
      yield* passing(151 * 60_000, 60_000)
      expect(server.running.now).toBe(0)
    }))
})
