// What the typed API must accept and refuse. It is compiled and never run.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Client, type JsonObject, Mcp, type Protocol, Server } from "mcp-negotiate"

interface Trip {
  city: string
  days?: number
}
interface Topic {
  topic: string
  tone?: string
}
declare const trip: Trip
declare const topic: Topic
declare const client: Mcp.TypedClient
declare const effects: Client.TypedClient

;(await client.call("tools/call", { name: "plan", arguments: trip })) satisfies Protocol.CallToolResult
;(await client.call("prompts/get", { name: "essay", arguments: topic })).messages[0]?.role satisfies string | undefined
;(await client.call("tools/list")).tools satisfies ReadonlyArray<Protocol.Tool>
;(await client.call("acme/plan", trip)) satisfies JsonObject
await client.call("ping")
await client.call("tools/call", { name: "plan" }, { onProgress: ({ progress }) => progress.toFixed() })
for await (const { uriTemplate } of client.list("resources/templates")) uriTemplate satisfies string

await client.call("tools/list", undefined, { timeout: 5000 })
await client.call("tools/call", { name: "plan", arguments: Math.random() < 0.5 ? trip : topic, _meta: topic })
export const wrapped = <M extends keyof Protocol.Requests>(
  method: M,
  params: Protocol.Requests[M]["params"]
): Promise<Protocol.Requests[M]["result"]> => client.call(method, params)

interface Schema {
  type: "object"
  properties: { city: { type: "string" } }
}
declare const schema: Schema
Mcp.answers({ "elicitation/create": () => ({ action: "accept", content: trip }) })
Mcp.handlers({
  "tools/list": () => ({ tools: [{ name: "plan", inputSchema: schema }], _meta: topic }),
  "prompts/get": (params) => client.call("prompts/get", params),
  "tools/call": async (_, { ask, notify }) => {
    await notify("acme/planning", trip)
    ;(await ask({ q: { method: "acme/ask", params: trip } })).q satisfies JsonObject
    const { q } = await ask({ q: { method: "elicitation/create", params: { message: "", requestedSchema: schema } } })
    q satisfies Protocol.ElicitResult
    // @ts-expect-error A member is misspelt.
    await ask({ q: { method: "elicitation/create", params: { mesage: "", requestedSchema: schema } } })
    return { content: [] }
  }
})
interface Issuers {
  authorization_servers: Array<string>
}
declare const issuers: Issuers
;[
  { resourceMetadata: issuers },
  { resourceMetadata: { ...issuers, resource_name: "Trips" } }
] satisfies Array<Mcp.HttpOptions>
// @ts-expect-error Arguments are described by the schema of an object.
Mcp.handlers({ "tools/list": () => ({ tools: [{ name: "plan", inputSchema: { type: "string" } }] }) })

// @ts-expect-error It needs params.
await client.call("tools/call")
// @ts-expect-error The name is missing.
await client.call("tools/call", { arguments: trip })
// @ts-expect-error A member is misspelt.
await client.call("tools/call", { name: "plan", argument: trip })
// @ts-expect-error Arguments are an object.
await client.call("tools/call", { name: "plan", arguments: "Oslo" })
// @ts-expect-error A prompt's arguments are strings.
await client.call("prompts/get", { name: "essay", arguments: trip })
// @ts-expect-error There is no such list.
client.list("tool")
// @ts-expect-error Not every block is text.
console.log((await client.call("tools/call", { name: "plan" })).content[0]?.text)

const untyped = (context: Mcp.Context): Promise<void> => context.log("info", "Planning.")
Mcp.server({
  info: { name: "typed", version: "1" } satisfies Protocol.Implementation,
  capabilities: { tools: {} } satisfies Protocol.ServerCapabilities,
  handlers: {
    ...Mcp.handlers({
      "tools/list": () => ({ tools: [{ name: "plan", inputSchema: { type: "object", required: ["city"] } }] }),
      "tools/call": async ({ name }, context) => {
        await untyped(context)
        const { sure, folders } = await context.ask({
          sure: {
            method: "elicitation/create",
            params: { message: "Sure?", requestedSchema: { type: "object", properties: { ok: { type: "boolean" } } } }
          },
          folders: { method: "roots/list" }
        })
        sure satisfies Protocol.ElicitResult
        folders satisfies Protocol.ListRootsResult
        return { content: [{ type: "text", text: name.toUpperCase() }], structuredContent: trip }
      }
    }),
    // A typed result is also a JSON object.
    "acme/plan": (): Protocol.CallToolResult => ({ content: [] })
  }
})

// @ts-expect-error A text block has text.
Mcp.handlers({ "tools/call": () => ({ content: [{ type: "text" }] }) })
// @ts-expect-error The method is misspelt.
Mcp.handlers({ "tool/call": () => ({ content: [] }) })

await Mcp.connect("", {
  answers: Mcp.answers({
    "elicitation/create": (params) => ({ action: params.mode === "url" && params.url === "" ? "decline" : "accept" })
  })
})
// @ts-expect-error There is no such action.
Mcp.answers({ "elicitation/create": () => ({ action: "agree" }) })

declare const needy: Effect.Effect<string, never, "Database">
Server.make({
  info: { name: "typed", version: "1" },
  handlers: Server.handlers({
    "tools/list": () => Effect.succeed({ tools: [{ name: "plan", inputSchema: { type: "object" } }] }),
    "tools/call": Effect.fn(function* ({ name }, context) {
      const { folders } = yield* context.ask({ folders: { method: "roots/list" } })
      return { content: [{ type: "text", text: `${name.trim()} ${yield* needy} ${folders.roots.length}` }] }
    })
  })
}).pipe((making) => {
  // @ts-expect-error A handler's needs are the server's.
  void Effect.runPromise(Effect.scoped(making))
})

Client.make({ answers: Client.answers({ "roots/list": () => Effect.succeed({ roots: [{ uri: "file:///" }] }) }) })
effects.call("tools/call", { name: "plan", arguments: trip }) satisfies Effect.Effect<Protocol.CallToolResult, unknown>
Stream.runCollect(effects.list("prompts")) satisfies Effect.Effect<Array<Protocol.Prompt>, Client.ListError>
