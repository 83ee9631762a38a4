import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { defaultLimits } from "mcp-negotiate"
import { type Host, Link, VirtualTime } from "mcp-negotiate/testkit"
import { describe, expect, it } from "vitest"

const mirror = (seen: Array<unknown> = []): Host => ({
  accept: ({ incoming, send }) => Stream.runForEach(incoming, (frame) => send(frame as string)),
  http: () => ({
    limits: defaultLimits,
    handle: ({ body }, responder) => Effect.sync(() => (seen.push(body), responder.reply(200, {}, body as string)))
  })
})
const run = <A, E>(effect: Effect.Effect<A, E>) => Effect.runPromise(VirtualTime.run(effect))
const stamped = (text: unknown) => Effect.map(Clock.currentTimeMillis, (at) => `${String(text)}@${at}`)
const texts = ["a", "é😀", "c"]

describe.for(["server", "client"] as const)("a fault on the second message to the %s", (to) => {
  const at = { to, nth: 1 }

  it.for<[Link.Fault, string]>([
    [{ ...at, _tag: "Delay", ms: 50 }, "a@0 é😀@50 c@50"],
    [{ ...at, _tag: "Drop" }, "a@0 c@0"],
    [{ ...at, _tag: "Duplicate" }, "a@0 é😀@0 é😀@0 c@0"],
    [{ ...at, _tag: "Reorder" }, "a@0 c@0 é😀@0"],
    [{ ...at, _tag: "Split", size: 1 }, "a@0 é😀@0 c@0"],
    [{ ...at, _tag: "Close" }, "a@0 end@0"]
  ])("of a stream: %j", async ([fault, expected]) => {
    const heard: Array<string> = []
    const hear = (text: unknown) => Effect.map(stamped(text), (line) => heard.push(line))
    const talk = Effect.gen(function* () {
      const { send, incoming } = yield* Link.stream(mirror(), { faults: [fault] }).open(defaultLimits)
      yield* Effect.forEach(texts, send)
      yield* Effect.timeoutOption(Effect.andThen(Stream.runForEach(incoming, hear), hear("end")), 1000)
    })
    await run(Effect.scoped(talk))
    expect(heard.join(" ")).toBe(expected)
  })

  it.for<[Link.Fault, string, number]>([
    [{ ...at, _tag: "Delay", ms: 50 }, "é😀@50", 3],
    [{ ...at, _tag: "Drop" }, "TimeoutError@1000", to === "server" ? 2 : 3],
    [{ ...at, _tag: "Duplicate" }, "é😀@0", to === "server" ? 4 : 3],
    [{ ...at, _tag: "Reorder" }, "é😀@1", 3],
    [{ ...at, _tag: "Split", size: 1 }, "é😀@0", 3],
    [{ ...at, _tag: "Close" }, "TransportError@0", to === "server" ? 2 : 3]
  ])("of HTTP, where it touches no other exchange: %j", async ([fault, expected, arrivals]) => {
    const seen: Array<unknown> = []
    const link = Link.http(mirror(seen), { faults: [fault] })
    const post = (text: string) =>
      link.exchange({ method: "POST", headers: {}, body: text }).pipe(
        Effect.flatMap(({ body }) => (typeof body === "string" ? Effect.succeed(body) : Stream.mkString(body))),
        Effect.timeout(1000),
        Effect.catch((error) => Effect.succeed(error._tag)),
        Effect.flatMap(stamped)
      )
    expect(await run(Effect.scoped(Effect.forEach(texts, post, { concurrency: 3 })))).toEqual(["a@0", expected, "c@0"])
    expect(seen).toHaveLength(arrivals)
  })
})
