// The server under test, written once for the newest revision. Its argument is the era to serve: dual, legacy or modern.
// It prints its URL and serves until its stdin ends.
import * as Effect from "effect/Effect"
import { RpcError, Server } from "mcp-negotiate"
import { HttpListener } from "mcp-negotiate/node"
import * as Jobs from "./fixture/jobs.mjs"
import { prompts } from "./fixture/prompts.mjs"
import { read, resources, resourceTemplates } from "./fixture/resources.mjs"
import * as Tasks from "./fixture/tasks.mjs"
import * as Tools from "./fixture/tools.mjs"

const inputs = { ...Tools.inputs, ...Jobs.inputs }

const byName = (table) => (params, context) =>
  Object.hasOwn(table, params.name)
    ? table[params.name](params.arguments ?? {}, context)
    : Effect.fail(new RpcError({ code: -32602, message: "No such name." }))

const listing =
  (field, table, more = () => ({})) =>
  () =>
    Effect.succeed({
      [field]: Object.keys(table).map((key) => ({ name: key, description: `The ${key} fixture.`, ...more(key) }))
    })

const program = Effect.gen(function* () {
  const publish = (method, params) => server.publish(method, params)
  const tasks = yield* Tasks.make(publish)
  const tools = { ...Tools.tools(publish), ...Jobs.tools(tasks) }
  const server = yield* Server.make({
    era: process.argv[2],
    info: { name: "conformance-server", version: "1.0.0" },
    capabilities: {
      tools: { listChanged: true },
      prompts: { listChanged: true },
      resources: { listChanged: true, subscribe: true },
      logging: {},
      completions: {},
      ...Tasks.capability
    },
    handlers: {
      "tools/list": listing("tools", tools, (key) => ({
        inputSchema: { type: "object", properties: {}, ...inputs[key] }
      })),
      "tools/call": byName(tools),
      "prompts/list": listing("prompts", prompts),
      "prompts/get": byName(prompts),
      "resources/list": listing("resources", resources, (uri) => ({ uri })),
      "resources/templates/list": () => Effect.succeed({ resourceTemplates }),
      "resources/read": read,
      "completion/complete": () => Effect.succeed({ completion: { values: [] } }),
      ...tasks.handlers
    }
  })
  const { url } = yield* HttpListener.listen(server, { port: 0 })
  console.log(url)
  yield* Effect.promise(() => process.stdin.toArray())
}).pipe(Effect.scoped)

await Effect.runPromise(program)
