// The client under test. It is told neither the scenario nor the revision: it negotiates, then uses all that is offered.
import * as Effect from "effect/Effect"
import { Client } from "mcp-negotiate"
import { OAuth } from "mcp-negotiate/node"

const { toolCalls, client_id, client_secret } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}")
const examples = { number: 1, integer: 1, boolean: true, string: "example" }

const logins = new Map()
const transport = OAuth.layer(process.argv.at(-1), {
  store: {
    get: async (key) => logins.get(key),
    set: async (key, text) => void logins.set(key, text),
    remove: async (key) => void logins.delete(key)
  },
  login: {
    clientId: client_id,
    clientSecret: client_secret,
    // The suite expects this URL of a client whose authorization server takes metadata documents.
    clientMetadataUrl: "https://conformance-test.local/client-metadata.json",
    // Its authorization servers ask the user nothing, and redirect at once.
    open: (url) => fetch(url)
  }
})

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
}).pipe(Effect.scoped, Effect.provide(transport))

await Effect.runPromise(program)
