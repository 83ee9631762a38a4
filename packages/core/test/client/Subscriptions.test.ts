import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import * as TestClock from "effect/testing/TestClock"
import type { Server } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import { connect, links, run, tool } from "../Pair.ts"

const capabilities = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { subscribe: true },
  logging: {}
}
const [tools, prompts] = ["notifications/tools/list_changed", "notifications/prompts/list_changed"] as const
const updated = "notifications/resources/updated"
const first = <A, E>(stream: Stream.Stream<A, E>, count: number) => Stream.runCollect(Stream.take(stream, count))

describe.each(links)("$era, $link", (link) => {
  test("a listener gets the changes in its filter and no others", () =>
    run(function* () {
      const { server, client } = yield* connect(link, { capabilities, handlers: {} })
      const changes = yield* client.listen({ toolsListChanged: true, resourceSubscriptions: ["file:///a"] })
      yield* server.publish(prompts)
      yield* server.publish(updated, { uri: "file:///b" })
      yield* server.publish(updated, { uri: "file:///a" })
      yield* server.publish(tools)
      expect(yield* first(changes, 2)).toMatchObject([
        { method: updated, params: { uri: "file:///a" } },
        { method: tools }
      ])
    }))

  test("a listener keeps its resource when another listener to it leaves", () =>
    run(function* () {
      const { server, client } = yield* connect(link, { capabilities, handlers: {} })
      const filter = { resourceSubscriptions: ["file:///a"] }
      const changes = yield* client.listen(filter)
      yield* Effect.scoped(client.listen(filter))
      yield* TestClock.adjust("1 second")
      yield* server.publish(updated, { uri: "file:///a" })
      expect(yield* first(changes, 1)).toMatchObject([{ method: updated }])
    }))

  test("a listener is subscribed again after its stream breaks, with no call to prompt it", () =>
    run(function* () {
      const { server, client, cut } = yield* connect(link, { capabilities, handlers: {} })
      const changes = yield* client.listen({ resourceSubscriptions: ["file:///a"] })
      const heard = yield* Effect.forkChild(first(changes, 1))
      yield* cut
      for (let second = 0; second < 60 && heard.pollUnsafe() === undefined; second++) {
        yield* TestClock.adjust("1 second")
        yield* server.publish(updated, { uri: "file:///a" })
      }
      expect(yield* Fiber.join(heard)).toMatchObject([{ method: updated }])
    }))

  const logging: Server.Handler = (_, context) =>
    Effect.as(
      Effect.forEach(["debug", "warning", "emergency"] as const, (level) => context.log(level, "Text.")),
      {}
    )

  test("a client gets the logs at or above its level", () =>
    run(function* () {
      const { client, sent } = yield* connect(
        link,
        { capabilities, handlers: { "tools/call": logging } },
        { logLevel: "warning" }
      )
      const notifications = yield* client.notifications
      yield* client.request("tools/call", tool)
      expect((yield* first(notifications, 2)).map(({ params }) => params?.level)).toEqual(["warning", "emergency"])
      expect(sent.some(({ method }) => method === "logging/setLevel")).toBe(link.era === "legacy")
    }))

  test("logging/setLevel changes the level of later calls", () =>
    run(function* () {
      const handlers: Server.Options["handlers"] = { "tools/call": (_, { logLevel }) => Effect.succeed({ logLevel }) }
      const { client } = yield* connect(link, { capabilities, handlers })
      yield* client.request("logging/setLevel", { level: "error" })
      expect(yield* client.request("tools/call", tool)).toMatchObject({ logLevel: "error" })
    }))

  test("a change of roots is sent only where the revision has that notification", () =>
    run(function* () {
      const { client, sent } = yield* connect(link, { handlers: {} })
      yield* client.notify("notifications/roots/list_changed")
      expect(sent.some(({ method }) => method === "notifications/roots/list_changed")).toBe(link.era === "legacy")
    }))

  test("ping is answered, and is on the wire only where the revision has it", () =>
    run(function* () {
      const { client, sent } = yield* connect(link, { handlers: {} })
      yield* client.discover
      const before = sent.length
      yield* client.request("ping")
      expect(sent.slice(before).flatMap(({ method }) => method ?? [])).toEqual([
        link.era === "legacy" ? "ping" : "server/discover"
      ])
    }))
})
