import { describe, expect, test } from "vitest"
import { RpcError } from "../../../src/protocol/Errors.ts"
import type { JsonObject } from "../../../src/protocol/JsonRpc.ts"
import { find, newest, type Revision } from "../../../src/protocol/Revision.ts"
import * as Translate from "../../../src/protocol/translate/Translate.ts"
import { serverInfo } from "./Messages.ts"

const at = (version: string) => find(version) as Revision
const result = (method: string, body: JsonObject, version: string) =>
  Translate.result(method, body, at(version), serverInfo)
const text = (value: string) => ({ type: "text", text: value })
const audio = { type: "audio", data: "AAEC", mimeType: "audio/wav" }
const _meta = { "io.modelcontextprotocol/serverInfo": serverInfo }

describe("a result", () => {
  test.each([
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read"
  ])("of %s is by default complete, private and stale", (method) =>
    expect(result(method, {}, "2026-07-28")).toEqual({ resultType: "complete", ttlMs: 0, cacheScope: "private", _meta })
  )

  test("keeps the handler's own hints and type", () => {
    expect(result("tools/list", { ttlMs: 5 }, "2026-07-28")).toMatchObject({ ttlMs: 5, cacheScope: "private" })
    expect(result("resources/read", { resultType: "input_required" }, "2026-07-28")).toEqual({
      resultType: "input_required",
      _meta
    })
  })

  test("loses its modern fields for a legacy client, but not a field of the same name in another method", () => {
    const body = { resultType: "complete", ttlMs: 5, cacheScope: "public", _meta }
    expect(result("tools/list", body, "2025-11-25")).toStrictEqual({})
    expect(result("example/lease", { ttlMs: 5 }, "2025-11-25")).toEqual({ ttlMs: 5 })
  })

  test("gives a link as text before 2025-06-18, and audio as an embedded resource before 2025-03-26", () => {
    const link = {
      type: "resource_link",
      uri: "file:///a",
      name: "a",
      description: "The a.",
      annotations: { priority: 1 }
    }
    expect(result("tools/call", { content: [link, audio] }, "2024-11-05").content).toEqual([
      { ...text("Resource file:///a, a\nThe a."), annotations: { priority: 1 } },
      { type: "resource", resource: { uri: "urn:mcp-negotiate:audio", mimeType: "audio/wav", blob: "AAEC" } }
    ])
  })

  test("gives structured content as text before 2025-06-18, unless the handler already has", () => {
    const structuredContent = { n: 1 }
    expect(result("tools/call", { content: [text("One.")], structuredContent }, "2025-03-26")).toEqual({
      content: [text("One."), text('{"n":1}')]
    })
    const content = [text(JSON.stringify(structuredContent, null, 2))]
    expect(result("tools/call", { content, structuredContent }, "2025-03-26")).toEqual({ content })
  })

  test.each([[[1]], [null], [0], [""], [false]])(
    "puts the structured content %j under `result` where it must be an object",
    (value) =>
      expect(result("tools/call", { content: [], structuredContent: value }, "2025-11-25").structuredContent).toEqual({
        result: value
      })
  )

  test("moves an output schema under `result` with its references, and leaves data that only looks like one", () => {
    const inner = (root: string) => ({
      type: "array",
      items: { $ref: `${root}/$defs/default` },
      $defs: { default: { anyOf: [{ $ref: root }, { const: { $ref: "#" } }] } }
    })
    expect(result("tools/list", { tools: [{ outputSchema: inner("#") }] }, "2025-06-18").tools).toEqual([
      { outputSchema: { type: "object", properties: { result: inner("#/properties/result") }, required: ["result"] } }
    ])
  })

  test.each([{ content: 3 }, { content: [null, 3] }, { tools: [null] }, { messages: [{ content: null }] }])(
    "that is malformed, as %j, passes as it is",
    (body) => {
      for (const method of ["tools/call", "tools/list", "prompts/get"])
        expect(result(method, body, "2024-11-05")).toBe(body)
    }
  )
})

describe("an error", () => {
  const legacy = at("2025-11-25")
  const data = { uri: "file:///a" }

  test("for a missing resource has each era's code, and keeps an Error's message", () => {
    const down = Translate.error("resources/read", new RpcError({ code: -32602, message: "Gone.", data }), legacy)
    expect(down).toEqual({ code: -32002, message: "Gone.", data })
    expect(Translate.error("resources/read", down, newest)).toEqual({ code: -32602, message: "Gone.", data })
  })

  test.each([
    ["resources/read", undefined],
    ["resources/read", { ...data, reason: "malformed" }],
    ["tools/call", data]
  ])("of %s with the data %j stays invalid params", (method, data) =>
    expect(Translate.error(method, { code: -32602, message: "No.", data }, legacy).code).toBe(-32602)
  )

  test("never has a retired code in a modern revision", () =>
    expect(Translate.error("tools/call", { code: -32002, message: "Busy." }, newest)).toEqual({
      code: -32603,
      message: "Busy."
    }))

  test("that requires a visit names the URL where its code does not exist, and gets the code back where it does", () => {
    const visit = { code: -32042, message: "Sign in.", data: { elicitations: [{ url: "https://example.com/in" }] } }
    const lifted = Translate.error("tools/call", visit, newest)
    expect(lifted).toEqual({ ...visit, code: -32603, message: "Sign in. (open https://example.com/in)" })
    expect(Translate.error("tools/call", lifted, legacy)).toMatchObject({ code: -32042, data: visit.data })
  })
})

describe("elicitation", () => {
  const method = "elicitation/create"
  const choices = [
    { const: "r", title: "Red" },
    { const: "g", title: "Green" }
  ]
  const properties = {
    one: { type: "string", oneOf: choices },
    many: { type: "array", title: "Colours", items: { anyOf: choices }, maxItems: 1, default: ["g"] },
    many_1: { type: "integer", default: 0 }
  }
  const params = {
    mode: "form",
    message: "Pick.",
    requestedSchema: { type: "object", properties, required: ["one", "many"] }
  }
  const old = at("2025-06-18")

  test("asks a 2025-06-18 client for a list with one checkbox per choice", () =>
    expect(Translate.params(method, params, old)).toEqual({
      message: "Pick.",
      requestedSchema: {
        type: "object",
        required: ["one"],
        properties: {
          one: { type: "string", enum: ["r", "g"], enumNames: ["Red", "Green"] },
          many_1_: { type: "boolean", title: "Colours: Red", description: "Choose at most 1.", default: false },
          many_2: { type: "boolean", title: "Colours: Green", description: "Choose at most 1.", default: true },
          many_1: properties.many_1
        }
      }
    }))

  test.each([
    [
      { one: "r", many_1_: true, many_2: false, many_1: 7 },
      { one: "r", many: ["r"], many_1: 7 }
    ],
    [{ one: "r" }, { one: "r", many: [] }]
  ])("gathers the checkboxes of %j into the list", (content, lifted) =>
    expect(Translate.lift({ method, params }, { action: "accept", content }, old)).toEqual({
      action: "accept",
      content: lifted
    })
  )

  test("fills in defaults on accept only, and never over what the user gave", () => {
    const answer = (body: JsonObject) => Translate.answer({ method, params }, body, newest)
    expect(answer({ action: "accept", content: { many: [] } }).content).toEqual({ many: [], many_1: 0 })
    expect(answer({ action: "decline" })).toEqual({ action: "decline" })
  })

  test("by URL has an id in 2025-11-25 alone", () => {
    const visit = { mode: "url", message: "Sign in.", url: "https://example.com/in" }
    const legacy = Translate.params(method, visit, at("2025-11-25"))
    expect(legacy).toEqual({ ...visit, elicitationId: expect.any(String) })
    expect(Translate.params(method, legacy, newest)).toEqual(visit)
  })
})

describe("sampling before 2025-11-25", () => {
  const method = "sampling/createMessage"

  test("asks with one block to a message", () => {
    const content = [text("Hi."), { type: "tool_use", id: "1", name: "add", input: { a: 1 } }]
    expect(Translate.params(method, { messages: [{ role: "assistant", content }] }, at("2025-06-18"))).toEqual({
      messages: [text("Hi."), text('Tool call 1 add {"a":1}')].map((block) => ({ role: "assistant", content: block }))
    })
  })

  test("answers with one block, which names what it could not carry", () =>
    expect(Translate.answer({ method }, { content: [text("Listen."), audio] }, at("2025-06-18")).content).toEqual(
      text("Listen.\n\n[Left out, as this MCP revision cannot carry it here: audio, audio/wav]")
    ))
})

test("params for a legacy peer never carry the modern envelope", () => {
  const params = { _meta: { "io.modelcontextprotocol/protocolVersion": "2026-07-28", progressToken: 1 } }
  expect(Translate.params("tools/call", params, at("2025-11-25"))).toEqual({ _meta: { progressToken: 1 } })
})

test.each([
  ["elicitation/create", { action: "decline", content: null }, true],
  ["elicitation/create", { action: "yes" }, false],
  ["elicitation/create", { action: "accept", content: "Ada" }, false],
  ["sampling/createMessage", { role: "assistant", content: [text("")] }, true],
  ["sampling/createMessage", { role: "assistant" }, false],
  ["roots/list", { roots: [{ uri: "file:///" }] }, true],
  ["roots/list", { roots: ["file:///"] }, false],
  ["example/ask", {}, true],
  ["example/ask", [], false]
])("as an answer to %s, %j is %s", (method, value, valid) => expect(Translate.isAnswer(method, value)).toBe(valid))

describe("what a server says", () => {
  const [modern, old] = [at("2026-07-28"), at("2024-11-05")]
  const info = { name: "s", version: "1" }
  const server = { info, capabilities: { tools: {}, completions: {} }, instructions: "Hello." }

  test("names the agreed version in initialize, with the capabilities that it has", () => {
    expect(Translate.description("initialize", server, old, [modern])).toEqual({
      protocolVersion: "2024-11-05",
      serverInfo: info,
      capabilities: { tools: {} },
      instructions: "Hello."
    })
  })

  test("lists the modern versions in server/discover", () => {
    expect(Translate.description("server/discover", { info }, modern, [modern])).toEqual({
      supportedVersions: ["2026-07-28"],
      _meta: { "io.modelcontextprotocol/serverInfo": info },
      capabilities: {}
    })
  })

  test.for([-32022, -32020])("never lets a handler's %i pass for a refusal", (code) => {
    const thrown = Object.assign(new Error("It ran."), { code, data: 1 })
    expect(Translate.handlerError("m", thrown, modern)).toStrictEqual({ code: -32603, message: "It ran.", data: 1 })
  })

  test("gives a handler's other errors the revision's code", () => {
    const missing = { code: -32602, message: "Not found.", data: { uri: "a:b" } }
    expect(Translate.handlerError("resources/read", missing, old)).toEqual({ ...missing, code: -32002 })
  })
})
