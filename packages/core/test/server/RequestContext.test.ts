import * as Effect from "effect/Effect"
import type { JsonObject, Server } from "mcp-negotiate"
import { describe, expect, test } from "vitest"
import { connect, links, question, run, tool } from "../Pair.ts"

const saying = (message: string) => ({ ...question, params: { ...question.params, message } })

/** Calls the handler from a client that answers each question with its message and its number. */
const call = Effect.fnUntraced(function* (link: (typeof links)[number], handler: Server.Handler) {
  let asked = 0
  const answer = ({ message }: JsonObject) =>
    Effect.sync(() => ({ action: "accept", content: { message, number: ++asked } }))
  const { client } = yield* connect(
    link,
    { handlers: { "tools/call": handler } },
    { answers: { "elicitation/create": answer } }
  )
  return yield* client.request("tools/call", tool)
})

describe.each(links)("$era, $link", (link) => {
  test("a key that is used again asks again, whether or not the question is the same", () =>
    run(function* () {
      const result = yield* call(link, (_, context) =>
        Effect.all(["Delete a?", "Delete b?", "Delete b?"].map((message) => context.ask({ ok: saying(message) }))).pipe(
          Effect.map((all) => ({ all: all.map(({ ok }) => ok.content) }))
        )
      )
      expect(result.all).toEqual([
        { message: "Delete a?", number: 1 },
        { message: "Delete b?", number: 2 },
        { message: "Delete b?", number: 3 }
      ])
    }))

  test.each([1, 2])("an answer is never taken for that of a question that changed after round %d", (round) =>
    run(function* () {
      let runs = 0
      const result = yield* call(
        link,
        Effect.fnUntraced(function* (_, context) {
          const message = ++runs > round ? "Pay 100?" : "Pay 1?"
          const { pay } = yield* context.ask({ pay: saying(message) })
          yield* context.ask({ receipt: question })
          return { asked: message, pay }
        })
      )
      expect(result.pay).toMatchObject({ content: { message: result.asked } })
    })
  )

  test("a handler that catches every cause still gets its answer", () =>
    run(function* () {
      const result = yield* call(link, (_, context) =>
        Effect.catchCause(context.ask({ a: question }), () => Effect.succeed({ a: "caught" }))
      )
      expect(result.a).toMatchObject({ action: "accept" })
    }))
})

test("a question that differs in every round fails with the remedy", () =>
  run(function* () {
    let runs = 0
    const failure = yield* Effect.flip(
      call({ era: "modern", link: "stream" }, (_, context) => context.ask({ a: saying(`${++runs}`) }))
    )
    expect(failure.message).toMatch(/"a" keeps changing.*once/)
  }))
