// The server under test, written once for the newest revision. It prints its URL and serves until its stdin ends.
import * as Effect from "effect/Effect"
import { RpcError, Server } from "mcp-negotiate"
import { HttpListener } from "mcp-negotiate/node"

const text = (value) => ({ type: "text", text: value })
const image = { type: "image", mimeType: "image/gif", data: "R0lGODlhAQABAAAAACwAAAAAAQABAAACAkwBADs=" }
const audio = {
  type: "audio",
  mimeType: "audio/wav",
  data: "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA="
}
const embedded = (uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Embedded." } })
const string = { type: "string" }
const titled = ["a", "b", "c"].map((value) => ({ const: value, title: value.toUpperCase() }))
const untitled = { ...string, enum: ["a", "b", "c"] }

const form = (properties, message = "Fill this in.") => ({
  method: "elicitation/create",
  params: { message, requestedSchema: { type: "object", properties } }
})
const sampling = (prompt = "Say something.") => ({
  method: "sampling/createMessage",
  params: { messages: [{ role: "user", content: text(prompt) }], maxTokens: 100 }
})
const name = form({ name: string })
const roots = { method: "roots/list", params: {} }

const returning =
  (...content) =>
  () =>
    Effect.succeed({ content })
const done = Effect.as({ content: [text("Done.")] })
const report = Effect.map((answers) => ({ content: [text(JSON.stringify(answers))] }))
const asking = (questions) => (_, context) => report(context.ask(questions))
const logging = (_, context) =>
  done(Effect.forEach(["Begun.", "Working.", "Ended."], (line) => context.log("info", line)))
const remembering = (_, context) =>
  Effect.gen(function* () {
    const remembered = yield* context.once("state", Effect.succeed("state-ok"))
    yield* context.ask({ confirm: form({ ok: { type: "boolean" } }) })
    return { content: [text(remembered)] }
  })

const tools = {
  test_simple_text: returning(text("Some text.")),
  test_image_content: returning(image),
  test_audio_content: returning(audio),
  test_embedded_resource: returning(embedded("test://embedded-resource")),
  test_multiple_content_types: returning(text("Three kinds."), image, embedded("test://mixed")),
  test_error_handling: () => Effect.succeed({ isError: true, content: [text("This tool always fails.")] }),
  test_tool_with_logging: logging,
  test_logging_tool: logging,
  test_tool_with_progress: (_, context) =>
    done(Effect.forEach([0, 50, 100], (progress) => context.progress({ progress, total: 100 }))),
  test_sampling: ({ prompt }, context) => report(context.ask({ reply: sampling(prompt) })),
  test_elicitation: ({ message }, context) =>
    report(context.ask({ user: form({ username: string, email: string }, message) })),
  test_elicitation_sep1034_defaults: asking({
    user: form({
      name: { ...string, default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { ...string, enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true }
    })
  }),
  test_elicitation_sep1330_enums: asking({
    choices: form({
      untitledSingle: untitled,
      titledSingle: { ...string, oneOf: titled },
      legacyEnum: { ...untitled, enumNames: ["A", "B", "C"] },
      untitledMulti: { type: "array", items: untitled },
      titledMulti: { type: "array", items: { anyOf: titled } }
    })
  }),
  test_missing_capability: (_, context) => done(context.require({ sampling: {} })),
  test_streaming_elicitation: asking({ user_name: name }),
  test_trigger_tool_change: () => done(server.publish("notifications/tools/list_changed")),
  test_trigger_prompt_change: () => done(server.publish("notifications/prompts/list_changed")),
  test_input_required_result_elicitation: asking({ user_name: name }),
  test_input_required_result_sampling: asking({ capital_question: sampling() }),
  test_input_required_result_list_roots: asking({ client_roots: roots }),
  test_input_required_result_multiple_inputs: asking({ user_name: name, greeting: sampling(), client_roots: roots }),
  test_input_required_result_request_state: remembering,
  test_input_required_result_tampered_state: remembering,
  test_input_required_result_multi_round: (_, context) =>
    report(Effect.all([context.ask({ step1: name }), context.ask({ step2: form({ color: string }) })])),
  test_input_required_result_capabilities: (_, context) =>
    report(
      context.ask({
        ...(context.capabilities.elicitation && { user_name: name }),
        ...(context.capabilities.sampling && { greeting: sampling() })
      })
    ),
  test_custom_header: (args) => report(Effect.succeed(args))
}

const parameters = {
  test_sampling: { prompt: string },
  test_elicitation: { message: string },
  test_custom_header: { region: { ...string, "x-mcp-header": "Region" } }
}

const saying = (...blocks) => ({ messages: blocks.map((content) => ({ role: "user", content })) })
const prompts = {
  test_simple_prompt: () => Effect.succeed(saying(text("A prompt."))),
  test_prompt_with_arguments: ({ arg1, arg2 }) => Effect.succeed(saying(text(`Given ${arg1} and ${arg2}.`))),
  test_prompt_with_embedded_resource: ({ resourceUri }) =>
    Effect.succeed(saying(embedded(resourceUri), text("Read it."))),
  test_prompt_with_image: () => Effect.succeed(saying(image, text("Look at it."))),
  test_input_required_result_prompt: (_, context) =>
    Effect.map(context.ask({ user_context: form({ context: string }) }), (answers) =>
      saying(text(JSON.stringify(answers)))
    )
}

const resources = {
  "test://static-text": { mimeType: "text/plain", text: "Static text." },
  "test://static-binary": { mimeType: image.mimeType, blob: image.data },
  "test://watched-resource": { mimeType: "text/plain", text: "Watched." }
}

const read = ({ uri }) => {
  const [, id] = /^test:\/\/template\/([^/]+)\/data$/.exec(uri) ?? []
  const contents = id === undefined ? resources[uri] : { mimeType: "application/json", text: JSON.stringify({ id }) }
  return contents === undefined
    ? Effect.fail(new RpcError({ code: -32602, message: "No such resource.", data: { uri } }))
    : Effect.succeed({ contents: [{ uri, ...contents }] })
}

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

let server
const program = Effect.gen(function* () {
  server = yield* Server.make({
    info: { name: "conformance-server", version: "1.0.0" },
    capabilities: {
      tools: { listChanged: true },
      prompts: { listChanged: true },
      resources: { listChanged: true, subscribe: true },
      logging: {},
      completions: {}
    },
    handlers: {
      "tools/list": listing("tools", tools, (key) => ({
        inputSchema: { type: "object", properties: parameters[key] ?? {} }
      })),
      "tools/call": byName(tools),
      "prompts/list": listing("prompts", prompts),
      "prompts/get": byName(prompts),
      "resources/list": listing("resources", resources, (uri) => ({ uri })),
      "resources/templates/list": () =>
        Effect.succeed({ resourceTemplates: [{ name: "data", uriTemplate: "test://template/{id}/data" }] }),
      "resources/read": read,
      "completion/complete": () => Effect.succeed({ completion: { values: [] } })
    }
  })
  const { url } = yield* HttpListener.listen(server, { port: 0 })
  console.log(url)
  yield* Effect.promise(() => process.stdin.toArray())
}).pipe(Effect.scoped)

await Effect.runPromise(program)
