// Our server, with handlers that are written for the newest revision and never look at the era.
// Usage: node ours.mjs stdio | node ours.mjs http PORT
import * as Effect from "effect/Effect"
import { Server } from "../../../packages/core/dist/index.js"
import { HttpListener, StdioTransport } from "../../../packages/node/dist/index.js"

const text = (text) => ({ content: [{ type: "text", text }] })
const requestedSchema = { type: "object", properties: { name: { type: "string" } }, required: ["name"] }

const tools = {
  version: ({ version }) => Effect.succeed(text(version)),
  content: () =>
    Effect.succeed({
      content: [
        { type: "text", text: "plain text" },
        { type: "image", mimeType: "image/png", data: "aW1hZ2U=" },
        { type: "audio", mimeType: "audio/wav", data: "YXVkaW8=" },
        { type: "resource_link", uri: "file:///linked.txt", name: "linked" },
        { type: "resource", resource: { uri: "file:///embedded.txt", text: "embedded text" } }
      ],
      structuredContent: ["structured value"]
    }),
  greet: (context) =>
    context
      .ask({ who: { method: "elicitation/create", params: { mode: "form", message: "Name?", requestedSchema } } })
      .pipe(Effect.map(({ who }) => text(`Hello, ${who.content.name}`)))
}

const [transport, port] = process.argv.slice(2)

await Effect.gen(function* () {
  const server = yield* Server.make({
    info: { name: "ours", version: "1" },
    handlers: {
      "tools/list": () =>
        Effect.succeed({ tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: "object" } })) }),
      "tools/call": ({ name }, context) => tools[name](context)
    }
  })
  if (transport === "stdio") return yield* Effect.provide(server.serve, StdioTransport.layer)
  yield* HttpListener.listen(server, { port: Number(port), sse: true })
  return yield* Effect.never
}).pipe(Effect.scoped, Effect.runPromise)
