/** Arbitrary messages as a peer of one revision would write them, with an unknown field in every open object. */
import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import * as S from "effect/Schema"
import type { JsonObject } from "../../../src/protocol/JsonRpc.ts"
import type { Revision } from "../../../src/protocol/Revision.ts"
import * as Capabilities from "../../../src/protocol/translate/Capabilities.ts"
import * as Translate from "../../../src/protocol/translate/Translate.ts"

export const unknownField = "com.example/unknown"
export const serverInfo = { name: "server", version: "1.0.0" }

const { Literal: is, Literals: among, optionalKey: maybe, String: text } = S
const open = (fields: S.Struct.Fields) => S.Struct({ ...fields, [unknownField]: S.Int })
const list = (item: S.Top) => S.Array(item).check(S.isMaxLength(3))
const either = (...members: Array<S.Top | undefined>) => S.Union(members.filter((member) => member !== undefined))
const uri = among(["file:///a.txt", "https://example.com/b"])
const bytes = is("AAEC")
const role = among(["user", "assistant"])
const empty = open({})

const shapes = ({ features: has }: Revision) => {
  const media = [
    open({ type: is("text"), text }),
    open({ type: is("image"), data: bytes, mimeType: is("image/png") }),
    has.audio && open({ type: is("audio"), data: bytes, mimeType: is("audio/wav") })
  ]
  const block = either(
    ...media,
    open({ type: is("resource"), resource: S.Struct({ uri, text }) }),
    has.resourceLinks && open({ type: is("resource_link"), uri, name: text, description: maybe(text) })
  )
  const structure = has.structuredContent && {
    structuredContent: maybe(either(S.Struct({ n: S.Int }), has.anySchema && either(list(S.Int), text, S.Null)))
  }
  const object = open({
    type: is("object"),
    properties: S.Struct({ n: either(S.Struct({ type: is("integer") }), has.anySchema && S.Boolean) })
  })
  const output = either(
    object,
    has.anySchema && open({ type: is("array"), items: S.Struct({ $ref: is("#") }) }),
    has.anySchema && open({ anyOf: S.Tuple([object, S.Struct({ type: is("null") })]) })
  )
  const tool = open({ name: text, inputSchema: object, ...(has.structuredContent && { outputSchema: maybe(output) }) })
  const sampled = either(
    ...media,
    has.samplingTools && open({ type: is("tool_use"), id: text, name: text, input: S.Struct({ n: S.Int }) }),
    has.samplingTools && open({ type: is("tool_result"), toolUseId: text, content: list(block), ...structure })
  )
  const said = { role, content: either(sampled, has.samplingTools && S.NonEmptyArray(sampled).check(S.isMaxLength(3))) }
  const titled = S.NonEmptyArray(S.Struct({ const: text, title: text })).check(S.isMaxLength(3))
  const plain = { type: is("string"), enum: S.Tuple([is("a"), is("b")]) }
  const field = either(
    open({ type: among(["string", "integer", "boolean"]), title: maybe(text) }),
    open(plain),
    has.selectFields && open({ type: is("string"), oneOf: titled }),
    has.selectFields && open({ type: is("array"), items: either(S.Struct(plain), S.Struct({ anyOf: titled })) })
  )
  const elicitation = either(
    open({
      ...(has.elicitationModes && { mode: maybe(is("form")) }),
      message: text,
      requestedSchema: open({
        type: is("object"),
        properties: S.Struct({ a: field, a_1: maybe(field) }),
        required: maybe(S.Tuple([is("a")]))
      })
    }),
    has.elicitationModes &&
      open({ mode: is("url"), message: text, url: uri, ...(has.elicitationIds && { elicitationId: text }) })
  )
  const result = (fields: S.Struct.Fields) =>
    open({
      ...fields,
      ...(has.resultType && {
        resultType: is("complete"),
        _meta: open({ "io.modelcontextprotocol/serverInfo": S.Struct({ name: text, version: text }) })
      })
    })
  const hints = has.cacheHints && { ttlMs: among([0, 60_000]), cacheScope: among(["public", "private"]) }
  return {
    CallToolResult: result({ content: list(block), ...structure }),
    ListToolsResult: result({ tools: list(tool), ...hints }),
    GetPromptResult: result({ messages: list(open({ role, content: block })) }),
    ReadResourceResult: result({ contents: list(open({ uri, text })), ...hints }),
    CreateMessageRequest: open({
      messages: list(open(said)),
      maxTokens: is(100),
      ...(has.samplingTools && { tools: maybe(list(tool)) })
    }),
    CreateMessageResult: open({ ...said, model: text }),
    ElicitRequest: elicitation,
    ClientCapabilities: open({
      extensions: maybe(S.Struct({ "com.example/extension": empty })),
      roots: maybe(open({ ...(has.rootsChanged && { listChanged: S.Boolean }) })),
      sampling: maybe(open({ ...(has.samplingTools && { tools: maybe(S.Struct({ n: S.Int })) }) }))
    }),
    ServerCapabilities: open({
      tools: maybe(open({ listChanged: S.Boolean })),
      ...(has.completions && { completions: maybe(S.Struct({ n: S.Int })) })
    })
  }
}

export type Kind = keyof ReturnType<typeof shapes>

const asResult = (method: string) => (body: JsonObject, to: Revision) => Translate.result(method, body, to, serverInfo)
const asParams = (method: string) => (body: JsonObject, to: Revision) =>
  Translate.params(method, body, to) as JsonObject

/** Each kind of message by its name in the specification's schema, and how it is translated. */
export const translate: Record<Kind, (body: JsonObject, to: Revision) => JsonObject> = {
  CallToolResult: asResult("tools/call"),
  ListToolsResult: asResult("tools/list"),
  GetPromptResult: asResult("prompts/get"),
  ReadResourceResult: asResult("resources/read"),
  CreateMessageRequest: asParams("sampling/createMessage"),
  CreateMessageResult: (body, to) => Translate.answer({ method: "sampling/createMessage" }, body, to),
  ElicitRequest: asParams("elicitation/create"),
  ClientCapabilities: Capabilities.client,
  ServerCapabilities: Capabilities.server
}

export const kinds = Object.keys(translate) as Array<Kind>

export const arbitrary = (kind: Kind, revision: Revision) =>
  Arbitrary.schema(shapes(revision)[kind]) as Arbitrary.Arbitrary<JsonObject>

export const sample = (kind: Kind, revision: Revision, count: number) =>
  Effect.runPromise(Arbitrary.sampleEffect(arbitrary(kind, revision), { count, seed: kind }))
