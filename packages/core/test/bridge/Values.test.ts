import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import { Revision, Server } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import * as JsonTexts from "../protocol/JsonTexts.ts"
import { bridgeTo, run } from "./Rig.ts"
import { type Heard, modern, scripted, textClient } from "./Scripted.ts"

const kinds = ["stream", "http"] as const
const versions = Revision.versions(Revision.known)
const pairs = versions.flatMap((near) => versions.map((far) => ({ near, far })))
const complete = (version: string) => (version === modern ? `"resultType":"complete",` : "")

const sample = Arbitrary.all({ value: JsonTexts.value, number: JsonTexts.number })

test.each(pairs)("generated JSON goes from a $near client to a $far server and back unchanged", ({ near, far }) =>
  run(function* () {
    for (const [at, nearKind] of kinds.entries()) {
      const farKind = kinds[(at + versions.indexOf(near) + versions.indexOf(far)) % 2]
      let members = ""
      const server = yield* scripted(
        far,
        { tools: {} },
        {
          "tools/call": ({ params }, { send }) => {
            const token = JSON.stringify(params._meta.progressToken)
            return send({
              method: "notifications/progress",
              params: `{"progressToken":${token},"progress":1.0,${members}}`
            }).pipe(
              Effect.andThen(send({ method: "a/note", params: `{${members}}` })),
              Effect.as({ result: `{${complete(far)}"content":[],${members},"_meta":{${members}}}` })
            )
          },
          "a/fail": () => ({ error: `{"code":7,"message":"No.","data":{${members}}}` })
        }
      )
      const client = yield* textClient(yield* bridgeTo(server.host, farKind), nearKind, near)
      const law = Effect.fnUntraced(function* ({ value, number }: { value: string; number: string }) {
        members = `"list":[${value}],"number":${number}`
        const [toClient, toServer] = [client.heard.length, server.heard.length]
        yield* client.request(
          "tools/call",
          `{"name":"tool","arguments":{${members}},${members}}`,
          `"progressToken":9007199254740993,${members}`
        )
        yield* client.request("a/fail")
        const copies = ({ text }: Heard) => text.split(members).length - 1
        const call = server.heard.slice(toServer).find(({ method }) => method === "tools/call")
        expect([call, ...client.heard.slice(toClient)].map(copies)).toEqual([3, 1, 1, 2, 1])
        expect(client.heard[toClient].text).toContain(`"progressToken":9007199254740993,"progress":1.0`)
        return true
      })
      const result = yield* Arbitrary.checkEffect(sample, law, { runs: 25, seed: `${near} ${far} ${nearKind}` })
      expect(Arbitrary.formatCheckFailure(result)).toBeUndefined()
    }
  })
)

const old = "2025-11-25"
const eras = [old, modern].flatMap((near) => [old, modern].map((far) => ({ near, far })))
const numbers = `{"id":9007199254740993,"price":1.0,"far":1e400}`

describe.each(kinds)("on %s", (kind) => {
  test.each(eras)("a $near client's ids, and a $far server's bare numbers, keep their digits", ({ near, far }) =>
    run(function* () {
      const server = yield* scripted(far, {}, { "a/fail": () => ({ error: `{"code":7,"message":"No.","data":1.0}` }) })
      const client = yield* textClient(yield* bridgeTo(server.host, kind), kind, near)
      for (const id of ["9007199254740993", "9007199254740992", "-1e400", "1.0"]) {
        yield* client.send({ id, method: "a/fail", params: client.paramsOf() })
        expect((yield* client.response).text).toBe(
          `{"jsonrpc":"2.0","id":${id},"error":{"code":7,"message":"No.","data":1.0}}`
        )
        yield* client.send({ id, method: "a/fail", params: "[]" })
        expect((yield* client.response).text).toContain(`"id":${id},`)
      }
    })
  )

  test("two ids that round alike are two calls, and a cancellation stops the one that it names", () =>
    run(function* () {
      const server = yield* scripted(
        old,
        {},
        {
          "a/wait": (_, { send }) => Effect.andThen(send({ method: "a/begun" }), Effect.never),
          "a/last": () => ({ result: {} })
        }
      )
      const client = yield* textClient(yield* bridgeTo(server.host, "stream"), kind, old)
      for (const id of ["9007199254740992", "9007199254740993"]) {
        yield* client.send({ id, method: "a/wait", params: { of: id } })
        yield* client.next(({ method }) => method === "a/begun")
      }
      yield* client.send({ method: "notifications/cancelled", params: `{"requestId":9007199254740993}` })
      while (server.sent("notifications/cancelled").length === 0) yield* client.request("a/last")
      const named = server.sent("a/wait").find(({ params }) => params.of === "9007199254740993")
      expect(server.sent("notifications/cancelled").map(({ params }) => params.requestId)).toEqual([named.id])
    }))

  const question = `{"message":"?","requestedSchema":{"type":"object","properties":{"n":{"type":"number","maximum":1e400,"default":1.0}}}}`
  const answer = `{"action":"accept","content":${numbers}}`

  test.each(["2025-06-18", old, modern])(
    "a legacy server's question and a %s client's answer are not added to",
    (near) =>
      run(function* () {
        const server = yield* scripted(
          old,
          {},
          {
            "tools/call": (_, peer) =>
              Effect.as(
                Effect.andThen(
                  peer.send({ id: "9007199254740993", method: "elicitation/create", params: question }),
                  peer.answer
                ),
                { result: {} }
              )
          }
        )
        const client = yield* textClient(yield* bridgeTo(server.host, kind), kind, near, { elicitation: {} })
        yield* client.start("tools/call", { name: "tool" })
        const asked = yield* client.next(() => true)
        expect(asked.text).toContain(question)
        if (near === modern) {
          const { inputRequests, requestState } = asked.result
          const inputResponses = `{"${Object.keys(inputRequests).join()}":${answer}}`
          yield* client.start(
            "tools/call",
            `{"name":"tool","requestState":"${requestState}","inputResponses":${inputResponses}}`
          )
        } else yield* client.send({ id: asked.id, result: answer })
        yield* client.response
        expect(server.heard.at(-1).text).toBe(`{"jsonrpc":"2.0","id":9007199254740993,"result":${answer}}`)
      })
  )

  test("a modern server's question and a legacy client's answer are not added to", () =>
    run(function* () {
      const asking = `{"resultType":"input_required","inputRequests":{"q":{"method":"elicitation/create","params":${question}}}}`
      const server = yield* scripted(
        modern,
        {},
        {
          "tools/call": ({ params }) => ({ result: params.inputResponses ? { resultType: "complete" } : asking })
        }
      )
      const client = yield* textClient(yield* bridgeTo(server.host, kind), kind, old, { elicitation: {} })
      yield* client.start("tools/call", { name: "tool" })
      const asked = yield* client.next(() => true)
      expect(asked.text).toContain(question)
      yield* Effect.andThen(client.send({ id: asked.id, result: answer }), client.response)
      expect(server.sent("tools/call")[1].text).toContain(`"inputResponses":{"q":${answer}}`)
    }))
})

test.each([
  [old, numbers, `"structuredContent":${numbers}`],
  [old, "9007199254740993", `"structuredContent":{"result":9007199254740993}`],
  [old, "[1.0]", `"structuredContent":{"result":[1.0]}`],
  ["2025-03-26", numbers, `"text":${JSON.stringify(numbers)}`]
])("translated for %s, the structured content %s keeps its digits", (near, content, expected) =>
  run(function* () {
    const result = `{"resultType":"complete",\n"content":[],"structuredContent":${content}}`
    const server = yield* scripted(modern, {}, { "tools/call": () => ({ result }) })
    const client = yield* textClient(yield* bridgeTo(server.host, "http"), "stream", near)
    expect((yield* client.request("tools/call", { name: "tool" })).text).toContain(expected)
  })
)

test("a schema that is rewritten keeps its digits", () =>
  run(function* () {
    const items = `{"$ref":"#","maximum":9223372036854775807,"enum":[1.0]}`
    const result = `{"resultType":"complete","tools":[{"name":"a","outputSchema":{"type":"array","minItems":1.0,"items":${items}}}]}`
    const server = yield* scripted(modern, {}, { "tools/list": () => ({ result }) })
    const client = yield* textClient(yield* bridgeTo(server.host, "http"), "stream", old)
    expect((yield* client.request("tools/list")).text).toContain(
      `"minItems":1.0,"items":${items.replace("#", "#/properties/result")}`
    )
  }))

test("a ping before the handshake keeps the digits of its id", () =>
  run(function* () {
    const client = yield* textClient(yield* bridgeTo((yield* scripted(old, {}, {})).host, "stream"), "stream", modern)
    yield* client.send({ id: "9007199254740993", method: "ping" })
    expect((yield* client.response).text).toContain("9007199254740993")
  }))

test("a library's handler gets plain numbers", () =>
  run(function* () {
    const handler: Server.Handler = (params) =>
      Effect.sync(() => (expect(params.arguments).toStrictEqual(JSON.parse(numbers)), { ok: true }))
    const server = yield* Server.make({ info: { name: "far", version: "1" }, handlers: { "tools/call": handler } })
    const client = yield* textClient(yield* bridgeTo(server, "stream"), "stream", old)
    expect((yield* client.request("tools/call", `{"name":"tool","arguments":${numbers}}`)).result).toEqual({ ok: true })
  }))
