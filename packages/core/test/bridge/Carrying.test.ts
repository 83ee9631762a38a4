import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import { type Client, type JsonObject, RpcError, Server } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import { accept, bridgeTo, clientOf, form, run } from "./Rig.ts"

const hops = (["legacy", "modern"] as const).flatMap((era) =>
  (["stream", "http"] as const).map((kind) => ({ era, kind }))
)
const paths = hops.flatMap((near) => hops.map((far) => ({ near, far })))

const info = { name: "far", version: "7" }
const capabilities = {
  tools: { listChanged: true },
  resources: { subscribe: true },
  logging: {},
  extensions: { "a/b": {} }
}
const tool = { name: "tool" }

describe.each(paths)("a $near.era client on $near.kind, a $far.era server on $far.kind", ({ near, far }) => {
  const connect = Effect.fnUntraced(function* (handlers: Server.Options["handlers"], options?: Client.Options) {
    const server = yield* Server.make({ info, capabilities, instructions: "Be kind.", era: far.era, handlers })
    const client = yield* clientOf(yield* bridgeTo(server, far.kind), near.kind, { mode: near.era, ...options })
    return { server, client }
  })

  test("the client is told the server's own description", () =>
    run(function* () {
      const { client } = yield* connect({})
      const verdict = yield* client.discover
      expect(verdict).toMatchObject({ era: near.era, serverInfo: info, instructions: "Be kind." })
      expect(verdict.capabilities).toEqual(capabilities)
    }))

  test("an unknown method keeps its unknown fields, and an error its code and data", () =>
    run(function* () {
      const { client } = yield* connect(
        {
          "a/echo": ({ _meta, ...params }, { era, extensions }) =>
            Effect.succeed({ params, era, extensions, mark: (_meta as JsonObject)["a/mark"] }),
          "a/fail": () => new RpcError({ code: 7, message: "No.", data: [1] })
        },
        { capabilities: { extensions: { "a/b": { on: true } } } }
      )
      expect(yield* client.request("a/echo", { odd: [1], _meta: { "a/mark": 2 } })).toMatchObject({
        params: { odd: [1] },
        era: far.era,
        extensions: { "a/b": { on: true } },
        mark: 2
      })
      expect(yield* Effect.flip(client.request("a/fail"))).toMatchObject({ code: 7, data: [1] })
    }))

  test("progress and the wanted logs arrive before the result", () =>
    run(function* () {
      const heard: Array<unknown> = []
      const { client } = yield* connect(
        {
          "tools/call": (_, context) =>
            Effect.as(
              Effect.all([
                context.progress({ progress: 1, total: 2 }),
                context.log("info", "unwanted"),
                context.log("error", "wanted")
              ]),
              {}
            )
        },
        { logLevel: "warning", onNotification: ({ params }) => Effect.sync(() => void heard.push(params?.data)) }
      )
      yield* client.request("tools/call", tool, {
        onProgress: ({ total }) => Effect.sync(() => void heard.push(total))
      })
      expect(heard).toEqual([2, "wanted"])
    }))

  test("elicitation, sampling and roots are answered, together and in turn", () =>
    run(function* () {
      const sample = { role: "assistant", model: "m", content: { type: "text", text: "sampled" } }
      const roots = { roots: [{ uri: "file:///a" }] }
      const { client } = yield* connect(
        {
          "tools/call": Effect.fnUntraced(function* (_, context) {
            const first = yield* context.ask({
              word: { method: "elicitation/create", params: form("Which?") },
              sample: { method: "sampling/createMessage", params: { messages: [], maxTokens: 1 } }
            })
            return { ...first, ...(yield* context.ask({ roots: { method: "roots/list" } })) }
          })
        },
        {
          answers: {
            "elicitation/create": ({ message }) => Effect.succeed(accept(message)),
            "sampling/createMessage": () => Effect.succeed(sample),
            "roots/list": () => Effect.succeed(roots)
          }
        }
      )
      expect(yield* client.request("tools/call", tool)).toMatchObject({ word: accept("Which?"), sample, roots })
    }))

  test.each([{}, { elicitation: {} }])("a cancellation reaches the handler, with the capabilities %o", (declared) =>
    run(function* () {
      const [started, stopped] = [yield* Deferred.make<void>(), yield* Deferred.make<string>()]
      const wait = Effect.andThen(Deferred.succeed(started, undefined), Effect.never)
      const { client } = yield* connect(
        { "tools/call": () => Effect.onInterrupt(wait, () => Deferred.succeed(stopped, "stopped")) },
        { capabilities: declared }
      )
      const call = yield* Effect.forkChild(client.request("tools/call", tool))
      yield* Deferred.await(started)
      yield* Fiber.interrupt(call)
      expect(yield* Deferred.await(stopped)).toBe("stopped")
    })
  )

  test("list changes and the subscribed resource's updates arrive, and no others", () =>
    run(function* () {
      const { server, client } = yield* connect({})
      const changes = yield* client.listen({ toolsListChanged: true, resourceSubscriptions: ["file:///a"] })
      yield* server.publish("notifications/resources/updated", { uri: "file:///b" })
      yield* server.publish("notifications/resources/updated", { uri: "file:///a" })
      yield* server.publish("notifications/tools/list_changed")
      const heard = yield* Stream.runCollect(Stream.take(changes, 2))
      expect(new Set(heard.map(({ method, params }) => params?.uri ?? method))).toEqual(
        new Set(["file:///a", "notifications/tools/list_changed"])
      )
    }))

  test("an argument that a tool mirrors in a header gets through", () =>
    run(function* () {
      const inputSchema = { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } } }
      const { client } = yield* connect({
        "tools/list": () => Effect.succeed({ tools: [{ ...tool, inputSchema }] }),
        "tools/call": (params) => Effect.succeed({ got: params.arguments })
      })
      const result = yield* client.request("tools/call", { ...tool, arguments: { region: "north" } })
      expect(result.got).toEqual({ region: "north" })
    }))
})
