// The client under test. It is told neither the scenario nor the revision: it negotiates, then uses all that is offered.
import * as Effect from "effect/Effect"
import { Client } from "mcp-negotiate"
import { NodeHttpTransport } from "mcp-negotiate/node"

const { toolCalls } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}")
const examples = { number: 1, integer: 1, boolean: true, string: "example" }

const callOf = ({ name, inputSchema: { required = [], properties } }) => ({
  name,
  arguments: Object.fromEntries(required.map((key) => [key, examples[properties[key].type]]))
})

const program = Effect.gen(function* () {
  const client = yield* Client.make({
    info: { name: "conformance-client", version: "1.0.0" },
    answers: {
      "elicitation/create": () => Effect.succeed({ action: "accept", content: {} }),
      "sampling/createMessage": () =>
        Effect.succeed({ role: "assistant", model: "none", content: { type: "text", text: "Hello." } }),
      "roots/list": () => Effect.succeed({ roots: [] })
    }
  })
  const { capabilities } = yield* client.discover
  const { tools = [] } = yield* client.request("tools/list")
  for (const call of toolCalls ?? tools.map(callOf)) {
    // One of the suite's servers lists a tool but has no tools/call.
    yield* Effect.catchIf(
      client.request("tools/call", call),
      ({ code }) => code === -32601,
      () => Effect.void
    )
  }
  if (capabilities.resources) {
    const { resources } = yield* client.request("resources/list")
    for (const { uri } of resources) yield* client.request("resources/read", { uri })
  }
  if (capabilities.prompts) {
    const { prompts } = yield* client.request("prompts/list")
    for (const { name } of prompts) yield* client.request("prompts/get", { name })
  }
}).pipe(Effect.scoped, Effect.provide(NodeHttpTransport.layer(process.argv.at(-1))))

await Effect.runPromise(program)
