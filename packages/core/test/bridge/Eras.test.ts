import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { Client, type JsonObject, Transport } from "mcp-negotiate"
import { type Host, Link } from "mcp-negotiate/testkit"
import { describe, expect, test } from "vitest"
import { accept, answering, bridgeTo, clientOf, form, passing, run } from "./Rig.ts"
import { modern, scripted, textClient } from "./Scripted.ts"

const old = "2025-11-25"
const tool = { name: "tool" }

const through = Effect.fnUntraced(function* (host: Host, near: string, capabilities?: JsonObject) {
  return yield* textClient(yield* bridgeTo(host, "stream"), "http", near, capabilities)
})

const uri = { uri: "note://a" }

test.each([
  [old, old, -32002, undefined, -32002],
  [old, old, -32602, uri, -32602],
  [old, old, -32022, undefined, -32022],
  [old, old, -32603, { elicitations: [] }, -32603],
  [old, "2024-11-05", -32002, undefined, -32002],
  ["2024-11-05", old, -32602, uri, -32602],
  ["2025-06-18", "2025-06-18", -32042, undefined, -32042],
  [modern, modern, -32002, undefined, -32002],
  [modern, modern, -32602, uri, -32602],
  [old, modern, -32002, undefined, -32602],
  [old, modern, -32022, undefined, -32603],
  [modern, old, -32602, uri, -32002],
  [modern, old, -32602, undefined, -32602]
])("a %s server's error reaches a %s client, from %i with the data %o, as %i", (far, near, code, data, expected) =>
  run(function* () {
    const server = yield* scripted(far, {}, { "resources/read": () => ({ error: { code, message: "No.", data } }) })
    const { error } = yield* (yield* through(server.host, near)).request("resources/read", uri)
    expect(error).toEqual({ code: expected, message: "No.", data })
  })
)

test("peers of one old revision get what that revision does not define, as they would directly", () =>
  run(function* () {
    const result = { content: [{ type: "audio", data: "", mimeType: "audio/wav" }], structuredContent: [1] }
    const server = yield* scripted("2024-11-05", { completions: {} }, { "tools/call": () => ({ result }) })
    const client = yield* through(server.host, "2024-11-05")
    expect(client.described.result.capabilities).toEqual({ completions: {} })
    expect((yield* client.request("tools/call", tool)).result).toEqual(result)
  }))

test("a session gets the logs of every level until it sets one", () =>
  run(function* () {
    const log = { method: "notifications/message", params: { level: "debug", data: 1 } }
    const server = yield* scripted(
      old,
      { logging: {} },
      { "a/log": (_, { send }) => Effect.as(send(log), { result: {} }) }
    )
    const client = yield* through(server.host, old)
    yield* client.request("a/log")
    expect(client.heard.at(-2)).toMatchObject(log)
  }))

test.each([old, modern])("a %s client is offered a 2024-11-05 server's completions", (near) =>
  run(function* () {
    const result = { completion: { values: ["a"] } }
    const server = yield* scripted("2024-11-05", { prompts: {} }, { "completion/complete": () => ({ result }) })
    const client = yield* through(server.host, near)
    expect(client.described.result.capabilities).toEqual({ prompts: {}, completions: {} })
    expect((yield* client.request("completion/complete")).result).toMatchObject(result)
  })
)

describe.each([old, modern])("for a %s client", (near) => {
  const schema = { type: "object", properties: { a: { default: null, enum: [] } } }
  test.each([
    ["tools/list", { tools: [], nextCursor: null, own: null }, { tools: [], own: null }],
    [
      "tools/list",
      {
        tools: [
          {
            ...tool,
            description: null,
            annotations: [],
            outputSchema: null,
            inputSchema: { properties: [], required: null }
          }
        ]
      },
      { tools: [{ ...tool, annotations: {}, inputSchema: { properties: {} } }] }
    ],
    [
      "tools/list",
      { tools: [{ inputSchema: [] }, { inputSchema: null }, { inputSchema: { properties: { any: [] } } }] },
      {
        tools: [
          { inputSchema: { type: "object" } },
          { inputSchema: { type: "object" } },
          { inputSchema: { properties: { any: {} } } }
        ]
      }
    ],
    ["tools/list", { tools: [{ ...tool, inputSchema: schema }] }, { tools: [{ ...tool, inputSchema: schema }] }],
    ["prompts/list", { prompts: [{ ...tool, arguments: null }], nextCursor: null }, { prompts: [tool] }],
    ["resources/read", { contents: [{ ...uri, text: "", blob: null }] }, { contents: [{ ...uri, text: "" }] }],
    [
      "tools/call",
      { content: [{ type: "text", text: "", annotations: null }], isError: null, structuredContent: null },
      { content: [{ type: "text", text: "" }] }
    ],
    ["a/own", { nextCursor: null }, { nextCursor: null }],
    ["a/own", [], {}]
  ])("the result of %s, %j, is mended only where its meaning is certain", (method, result, expected) =>
    run(function* () {
      const server = yield* scripted(old, {}, { [method]: () => ({ result }) })
      const reply = yield* (yield* through(server.host, near)).request(method, { ...tool })
      const { resultType: _type, ttlMs: _ttl, cacheScope: _scope, _meta, ...rest } = reply.result
      expect(rest).toEqual(expected)
    })
  )

  test("capabilities that are written as lists or as null are mended, both ways", () =>
    run(function* () {
      const server = yield* scripted(
        old,
        { tools: [], prompts: null, resources: { subscribe: null }, experimental: { a: [] }, own: [] },
        {}
      )
      const client = yield* through(server.host, near, { sampling: [] })
      expect(client.described.result.capabilities).toEqual({
        tools: {},
        resources: {},
        experimental: { a: {} },
        own: []
      })
      expect(server.sent("initialize")[0].params.capabilities).toEqual({ sampling: {} })
    }))
})

describe("a legacy server's -32042", () => {
  const elicitations = ["a", "b"].map((id) => ({
    mode: "url",
    elicitationId: id,
    url: `https://example.com/${id}`,
    message: id
  }))
  const asked = Effect.fnUntraced(function* (capabilities: JsonObject) {
    let calls = 0
    const server = yield* scripted(
      old,
      {},
      {
        "tools/call": () =>
          ++calls === 1
            ? { error: { code: -32042, message: "Connect.", data: { elicitations } } }
            : { result: { calls } }
      }
    )
    const client = yield* through(server.host, modern, capabilities)
    return { server, client, first: yield* client.request("tools/call", tool) }
  })

  test("becomes URL questions, and the call is sent again once they are accepted", () =>
    run(function* () {
      const { client, first } = yield* asked({ elicitation: { url: {} } })
      expect(Object.values(first.result.inputRequests)).toEqual(
        elicitations.map(({ mode, url, message }) => ({ method: "elicitation/create", params: { mode, url, message } }))
      )
      const last = yield* client.request("tools/call", { ...tool, ...answering(first, { action: "accept" }) })
      expect(last.result).toMatchObject({ calls: 2 })
    }))

  test("is the call's error if they are declined", () =>
    run(function* () {
      const { server, client, first } = yield* asked({ elicitation: { url: {} } })
      const last = yield* client.request("tools/call", { ...tool, ...answering(first, { action: "decline" }) })
      expect([last.error.code, server.sent("tools/call").length]).toEqual([-32603, 1])
    }))

  test("is an error that names the pages for a client that has only forms", () =>
    run(function* () {
      expect((yield* asked({ elicitation: {} })).first.error.message).toContain("https://example.com/b")
    }))
})

test("the questions that a legacy server sends together reach a modern client in one round", () =>
  run(function* () {
    const server = yield* scripted(
      old,
      {},
      {
        "tools/call": (_, { send }) =>
          Effect.forEach([1, 2, 3], (id) => send({ id, method: "elicitation/create", params: form("?") })).pipe(
            Effect.andThen(Effect.never)
          )
      }
    )
    const { result } = yield* (yield* through(server.host, modern, { elicitation: {} })).request("tools/call", tool)
    expect(Object.keys(result.inputRequests)).toHaveLength(3)
  }))

describe.each(["our client", "a legacy client through the bridge"])("a call in rounds from %s", (who) => {
  const connect = Effect.fnUntraced(function* (host: Host, options?: Client.Options) {
    if (who === "our client") return yield* Effect.provideService(Client.make(options), Transport, Link.stream(host))
    return yield* clientOf(yield* bridgeTo(host, "stream"), "stream", { ...options, mode: "legacy" })
  })

  test("pauses for longer each time that the server says not yet, and then gives up", () =>
    run(function* () {
      const times: Array<number> = []
      const server = yield* scripted(
        modern,
        {},
        {
          "tools/call": () =>
            Effect.map(
              Clock.currentTimeMillis,
              (now) => (times.push(now), { result: { resultType: "input_required", requestState: "wait" } })
            )
        }
      )
      const call = yield* Effect.forkChild(Effect.flip((yield* connect(server.host)).request("tools/call", tool)))
      yield* passing(60_000, 100)
      expect((yield* Fiber.join(call)).message).toContain("inputRounds limit of 16")
      const pauses = times.slice(1).map((time, at) => time - times[at])
      expect(pauses).toEqual([100, 200, 400, 800, 1600, 3200, ...Array(10).fill(5000)])
    }))

  test("has progress that never goes backwards", () =>
    run(function* () {
      const inputRequests = { q: { method: "elicitation/create", params: form("?") } }
      const server = yield* scripted(
        modern,
        {},
        {
          "tools/call": ({ params: { inputResponses, _meta } }, { send }) =>
            Effect.forEach(inputResponses ? [1, 2, 3] : [1, 2], (progress) =>
              send({ method: "notifications/progress", params: { progressToken: _meta.progressToken, progress } })
            ).pipe(
              Effect.as({
                result: inputResponses ? { resultType: "complete" } : { resultType: "input_required", inputRequests }
              })
            )
        }
      )
      const client = yield* connect(server.host, { answers: { "elicitation/create": () => Effect.succeed(accept(1)) } })
      const seen: Array<unknown> = []
      yield* client.request("tools/call", tool, {
        onProgress: ({ progress }) => Effect.sync(() => void seen.push(progress))
      })
      expect(seen).toEqual([1, 2, 3])
    }))
})
