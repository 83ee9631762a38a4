import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { describe, expect, test } from "vitest"
import { connect, links, postModern, run } from "../Pair.ts"

const extension = "io.modelcontextprotocol/tasks"
const capabilities = { extensions: { [extension]: {} } }
const serving = {
  capabilities,
  handlers: { "*": (params, { extensions }) => Effect.succeed({ params, extensions }) }
} satisfies Parameters<typeof connect>[1]

test.each(links)("in the $era era on $link, the extension is mutual only if the era has it", (link) =>
  run(function* () {
    const { client } = yield* connect(link, serving, { capabilities })
    const mutual = link.era === "modern" ? capabilities.extensions : {}
    expect([(yield* client.discover).extensions, (yield* client.request("a/any")).extensions]).toEqual([mutual, mutual])
  })
)

describe.each(links.filter(({ era }) => era === "modern"))("on $link", (link) => {
  test("a handler of tasks/update gets its inputResponses", () =>
    run(function* () {
      const { client } = yield* connect(link, serving, { capabilities })
      const params = { taskId: "t-1", inputResponses: { q: { action: "decline" } } }
      expect(yield* client.request("tasks/update", params)).toMatchObject({ params })
    }))

  test("a subscriber hears of its own tasks, and must have declared the extension", () =>
    run(function* () {
      const { server, client } = yield* connect(link, serving, { capabilities })
      const changes = yield* client.listen({ taskIds: ["mine"] })
      for (const taskId of ["other", "mine"]) yield* server.publish("notifications/tasks", { taskId })
      expect(yield* Stream.runCollect(Stream.take(changes, 1))).toMatchObject([{ params: { taskId: "mine" } }])
      const refusal = yield* Effect.flip((yield* connect(link, serving)).client.listen({ taskIds: ["mine"] }))
      expect(refusal).toMatchObject({ code: -32021, data: { requiredCapabilities: capabilities } })
    }))
})

test.each(["tasks/get", "tasks/update", "tasks/cancel"])("%s has its task in Mcp-Name, which is checked", (method) =>
  run(function* () {
    const { client, sent, endpoint } = yield* connect({ era: "modern", link: "http" }, serving, { capabilities })
    yield* client.request(method, { taskId: "t-1" })
    expect(sent.at(-1)?.headers).toMatchObject({ "mcp-name": "t-1" })
    expect((yield* postModern(endpoint, method, { taskId: "t-1" }, { "mcp-name": "t-2" })).json.error.code).toBe(-32020)
  })
)
