import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import { type JsonObject, Server } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import { accepted, answers, connect, info, links, postModern, question, run, tool } from "../Pair.ts"

const asking = (questions: Record<string, Server.Question>): Server.Options["handlers"] => ({
  "tools/call": (_, context) => context.ask(questions)
})

const insisting: Server.Options["handlers"] = {
  "tools/call": Effect.fnUntraced(function* (_, context) {
    for (let round = 0; round < 100; round++) yield* context.ask({ [round]: question })
    return {}
  })
}

describe.each(links)("$era, $link", (link) => {
  test("one handler gets elicitation, sampling and roots from one set of answers", () =>
    run(function* () {
      const said = { role: "assistant", model: "m", content: { type: "text", text: "Hi." } }
      const roots = { roots: [{ uri: "file:///" }] }
      const handlers = asking({
        user: question,
        said: { method: "sampling/createMessage", params: { messages: [], maxTokens: 1 } },
        roots: { method: "roots/list" }
      })
      const all = {
        ...answers,
        "sampling/createMessage": () => Effect.succeed(said),
        "roots/list": () => Effect.succeed(roots)
      }
      const { client } = yield* connect(link, { handlers }, { answers: all })
      expect(yield* client.request("tools/call", tool)).toMatchObject({ user: accepted, said, roots })
    }))

  test("over several rounds, an effect in `once` runs once and each question is asked once", () =>
    run(function* () {
      let [runs, asked] = [0, 0]
      const handler: Server.Handler = Effect.fnUntraced(function* (_, context) {
        const ticket = yield* context.once(
          "ticket",
          Effect.sync(() => ++runs)
        )
        return { ticket, ...(yield* context.ask({ a: question })), ...(yield* context.ask({ b: question })) }
      })
      const counting = () => Effect.sync(() => ({ action: "accept", content: { name: `${++asked}` } }))
      const { client } = yield* connect(
        link,
        { handlers: { "tools/call": handler } },
        { answers: { "elicitation/create": counting } }
      )
      expect(yield* client.request("tools/call", tool)).toMatchObject({
        ticket: 1,
        a: { content: { name: "1" } },
        b: { content: { name: "2" } }
      })
      expect([runs, asked]).toEqual([1, 2])
    }))

  test("questions asked at the same time are all answered", () =>
    run(function* () {
      const handler: Server.Handler = (_, context) =>
        Effect.all({ x: context.ask({ a: question }), y: context.ask({ b: question }) }, { concurrency: 2 })
      const { client } = yield* connect(link, { handlers: { "tools/call": handler } }, { answers })
      expect(yield* client.request("tools/call", tool)).toMatchObject({ x: { a: accepted }, y: { b: accepted } })
    }))

  test("a handler that catches its errors still gets its answer", () =>
    run(function* () {
      const handler: Server.Handler = (_, context) =>
        Effect.orElseSucceed(context.ask({ a: question }), () => ({ a: "caught" }))
      const { client } = yield* connect(link, { handlers: { "tools/call": handler } }, { answers })
      expect(yield* client.request("tools/call", tool)).toMatchObject({ a: accepted })
    }))

  test("a question that the client has not declared fails with -32021 and names the capability", () =>
    run(function* () {
      const visit = {
        method: "elicitation/create",
        params: { mode: "url", message: "Sign in.", url: "https://example.com" }
      }
      const { client } = yield* connect(link, { handlers: asking({ visit }) }, { answers })
      expect(yield* Effect.flip(client.request("tools/call", tool))).toMatchObject({
        code: -32021,
        data: { requiredCapabilities: { elicitation: { url: {} } } }
      })
    }))

  test("a handler that never stops asking is stopped by the server's round limit", () =>
    run(function* () {
      let asked = 0
      const counting = { "elicitation/create": () => Effect.sync(() => (asked++, accepted)) }
      const { client } = yield* connect(
        link,
        { handlers: insisting, limits: { inputRounds: 3 } },
        { answers: counting }
      )
      expect((yield* Effect.flip(client.request("tools/call", tool))).message).toContain("inputRounds limit of 3")
      expect(asked).toBe(3)
    }))

  test("cancelling a call interrupts the answer in progress", () =>
    run(function* () {
      const [begun, ended] = [yield* Deferred.make<void>(), yield* Deferred.make<string>()]
      const waiting = () =>
        Deferred.succeed(begun, undefined).pipe(
          Effect.andThen(Effect.never),
          Effect.onInterrupt(() => Deferred.succeed(ended, "interrupted"))
        )
      const { client } = yield* connect(
        link,
        { handlers: asking({ a: question }) },
        { answers: { "elicitation/create": waiting } }
      )
      const call = yield* Effect.forkChild(client.request("tools/call", tool))
      yield* Deferred.await(begun)
      yield* Fiber.interrupt(call)
      expect(yield* Deferred.await(ended)).toBe("interrupted")
    }))
})

test.each(["stream", "http"])("a client stops at its own round limit on a %s link", (link) =>
  run(function* () {
    const { client } = yield* connect(
      { era: "modern", link },
      { handlers: insisting },
      { answers, limits: { inputRounds: 2 } }
    )
    expect(yield* Effect.flip(client.request("tools/call", tool))).toMatchObject({
      _tag: "LimitExceeded",
      limit: "inputRounds"
    })
  })
)

test("a handler gets a list from a 2025-06-18 client, which has no such field", () =>
  run(function* () {
    const properties = { pets: { type: "array", items: { type: "string", enum: ["cat", "dog"] } } }
    const pick = { ...question, params: { message: "Pets?", requestedSchema: { type: "object", properties } } }
    const ticking = () => Effect.succeed({ action: "accept", content: { pets_2: true } })
    const { client } = yield* connect(
      { era: "2025-06-18", link: "stream" },
      { handlers: asking({ pick }) },
      { answers: { "elicitation/create": ticking } }
    )
    expect(yield* client.request("tools/call", tool)).toEqual({
      pick: { action: "accept", content: { pets: ["dog"] } }
    })
  }))

describe("requestState", () => {
  const call = { name: "pay", arguments: { to: "a", sum: 1 } }
  const handler: Server.Handler = (_, context) =>
    Effect.andThen(context.once("pin", Effect.succeed("private-value")), context.ask({ a: question }))
  const endpointOf = (secret: string) =>
    Server.make({
      info,
      secret,
      inputTimeout: "1 minute",
      handlers: { "tools/call": handler, "prompts/get": handler }
    }).pipe(Effect.map((server) => server.http({ authenticate: (headers) => Effect.succeed(headers["x-caller"]) })))
  const secret = "s".repeat(32)

  const begin = Effect.gen(function* () {
    const endpoint = yield* endpointOf(secret)
    const { requestState } = (yield* postModern(endpoint, "tools/call", call, { "x-caller": "ada" })).json.result
    const retry = (change: { params?: JsonObject; caller?: string; method?: string; at?: typeof endpoint } = {}) =>
      postModern(
        change.at ?? endpoint,
        change.method ?? "tools/call",
        { ...call, requestState, inputResponses: { a: accepted }, ...change.params },
        { "x-caller": change.caller ?? "ada" }
      ).pipe(Effect.map(({ json }) => json.error?.code ?? json.result.resultType))
    return { requestState: requestState as string, retry }
  })

  test("is accepted for the same call, in any order of keys, by any replica with the secret", () =>
    run(function* () {
      const { retry } = yield* begin
      expect(yield* retry({ params: { arguments: { sum: 1, to: "a" } }, at: yield* endpointOf(secret) })).toBe(
        "complete"
      )
    }))

  test("does not show the client what it holds", () =>
    run(function* () {
      const { requestState } = yield* begin
      const readings = requestState.split(".").map((part) => Buffer.from(part, "base64").toString("latin1"))
      expect([requestState, ...readings].join()).not.toContain("private-value")
    }))

  test("is refused when changed, cut short or not a string", () =>
    run(function* () {
      const { requestState, retry } = yield* begin
      const changed = requestState.slice(0, 30) + (requestState[30] === "A" ? "B" : "A") + requestState.slice(31)
      for (const state of [changed, requestState.slice(0, -4), "", "é", 7]) {
        expect(yield* retry({ params: { requestState: state } })).toBe(-32602)
      }
    }))

  test("is refused from another caller, for another request, and under another secret", () =>
    run(function* () {
      const { retry } = yield* begin
      expect(yield* retry({ caller: "bob" })).toBe(-32602)
      expect(yield* retry({ params: { arguments: { to: "a", sum: 1000 } } })).toBe(-32602)
      expect(yield* retry({ params: { name: "refund" } })).toBe(-32602)
      expect(yield* retry({ method: "prompts/get" })).toBe(-32602)
      expect(yield* retry({ at: yield* endpointOf("t".repeat(32)) })).toBe(-32602)
    }))

  test("expires", () =>
    run(function* () {
      const { retry } = yield* begin
      yield* TestClock.adjust("59 seconds")
      expect(yield* retry()).toBe("complete")
      yield* TestClock.adjust("2 seconds")
      expect(yield* retry()).toBe(-32602)
    }))
})
