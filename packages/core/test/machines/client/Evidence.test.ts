import { Evidence, type Headers, JsonRpc } from "mcp-negotiate/machines"
import { describe, expect, it } from "vitest"

const error = { code: -32000, message: "No." }
const result = JSON.stringify(JsonRpc.result(7, { a: 1 }))
const read = (status: number, body: string, headers: Headers = {}) =>
  Evidence.readReply({ status, headers, body }, { id: 7, session: "secret-id" }, Date.UTC(2026, 0, 1))

describe("an error", () => {
  it.for([7, "7"])("with the id %j is the request's", (id) => {
    expect(Evidence.answerOf(JsonRpc.error(id, error), 7)).toStrictEqual({ error })
  })

  it.for([null, undefined, 8, "server-error", ""])("with the id %j is bare", (id) => {
    expect(Evidence.answerOf({ jsonrpc: "2.0", id, error }, 0)).toEqual({ error, bare: true })
    expect(read(400, JSON.stringify({ jsonrpc: "2.0", id, error })).answer).toMatchObject({ error, bare: true })
  })

  it("is bare when no request was sent", () => {
    expect(Evidence.answerOf({ jsonrpc: "2.0", error }, undefined).bare).toBe(true)
  })

  it("matches a request whose id is a string", () => {
    expect(Evidence.answerOf(JsonRpc.error("a", error), "a").bare).toBeUndefined()
  })

  it("loses the session id that it quotes", () => {
    const quoting = JsonRpc.error(7, { code: 1, message: "No secret-id.", data: ["secret-id"] })
    expect(read(404, JSON.stringify(quoting)).answer).toEqual({
      http: { status: 404 },
      error: { code: 1, message: "No [session].", data: ["[session]"] }
    })
  })
})

describe("a whole reply", () => {
  it("keeps its session id out of the answer", () => {
    expect(read(200, result, { "mcp-session-id": "s" })).toEqual({
      answer: { http: { status: 200 }, result: { a: 1 } },
      session: "s",
      messages: []
    })
  })

  it("gives the messages of an event stream, though it is mislabelled and its last event is unfinished", () => {
    const progress = JsonRpc.notification("notifications/progress", { progress: 1 })
    const body = `data: ${JSON.stringify(progress)}\n\ndata: ${result}`
    expect(read(200, body, { "content-type": "application/json" })).toMatchObject({
      answer: { result: { a: 1 } },
      messages: [progress]
    })
  })

  it("names foreign content and a challenge", () => {
    const { answer } = read(401, "<html>", { "content-type": "Text/HTML; charset=utf-8", "www-authenticate": "Bearer" })
    expect(answer).toEqual({ http: { status: 401, foreignContent: "text/html", challenge: "Bearer" } })
  })

  it.for([
    ["1.5", 1500],
    ["Thu, 01 Jan 2026 00:00:02 GMT", 2000],
    ["Wed, 31 Dec 2025 00:00:00 GMT", 0],
    ["soon", undefined]
  ] as const)("reads Retry-After: %s", ([value, ms]) => {
    expect(read(429, "", { "retry-after": value }).answer.http?.retryAfterMs).toBe(ms)
  })

  it("is unreadable past a limit, unless its status refuses", () => {
    const answerAt = (status: number) =>
      Evidence.readReply({ status, headers: {}, body: result }, { id: 7 }, 0, { messageBytes: 30 }).answer
    expect(answerAt(200).unreadable?.limit).toBe("messageBytes")
    expect(answerAt(400)).toEqual({ http: { status: 400 }, bare: false })
  })
})
