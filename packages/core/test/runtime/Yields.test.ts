/** Effect sets a fiber aside after so many steps, wherever it then is. Nothing that happens meanwhile may be lost on it. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Scheduler from "effect/Scheduler"
import type { Server } from "mcp-negotiate"
import { VirtualTime } from "mcp-negotiate/testkit"
import { expect, test } from "vitest"
import { bridgeTo, clientOf } from "../bridge/Rig.ts"
import { accepted, answers, question, tool } from "../Pair.ts"
import { _meta, cancel, request, serverOf, streamOf } from "../server/Raw.ts"

/** Sets every fiber aside at this step of its life, and only then, for long enough that the others get far ahead. */
const yieldingAt = <A, E, R>(step: number, effect: Effect.Effect<A, E, R>) =>
  Effect.flatMap(Scheduler.Scheduler, (scheduler) => {
    const taken = new WeakMap<object, number>()
    const dispatcher = scheduler.makeDispatcher()
    let isYielding = false
    const later = (task: () => void, turns: number): void =>
      dispatcher.scheduleTask(turns === 0 ? task : () => later(task, turns - 1), 0)
    const scheduleTask = (task: () => void) => {
      later(task, isYielding ? 50 : 0)
      isYielding = false
    }
    return Effect.provideService(effect, Scheduler.Scheduler, {
      executionMode: "async",
      shouldYield: (fiber) => (isYielding = taken.set(fiber, (taken.get(fiber) ?? 0) + 1).get(fiber) === step),
      makeDispatcher: () => ({ ...dispatcher, scheduleTask })
    })
  })

const steps = Array.from({ length: 60 }, (_, step) => step + 1)

const run = <A, E>(effect: Effect.Effect<A, E, never>) => Effect.runPromise(VirtualTime.run(effect))

const handlers = {
  "tools/call": (_, context) => Effect.map(context.ask({ question }), (given) => ({ content: [], ...given }))
} satisfies Server.Options["handlers"]

const routes = (["legacy", "modern"] as const).flatMap((mode) =>
  (["stream", "http"] as const).flatMap((link) => [false, true].map((bridged) => ({ mode, link, bridged })))
)

test.for(routes)("a $mode call on $link gets its answer (bridged: $bridged)", async ({ mode, link, bridged }) => {
  const calls = Effect.gen(function* () {
    const server = yield* serverOf({ handlers })
    const host = bridged ? yield* bridgeTo(server, link) : server
    const client = yield* clientOf(host, link, { mode, answers })
    const inTurn = [client.request("echo", { n: 1 }), client.request("tools/call", tool)]
    return yield* Effect.forEach(inTurn, (call) => Effect.flatMap(Effect.forkChild(call), Fiber.join))
  })
  for (const step of steps) {
    expect(await run(yieldingAt(step, Effect.scoped(calls)))).toMatchObject([{ n: 1 }, { question: accepted }])
  }
})

test("a cancelled request gives up its place in flight", async () => {
  const afterCancelling = Effect.gen(function* () {
    const stream = yield* streamOf(yield* serverOf({ limits: { inFlight: 1 } }))
    // The first cancellation may overtake its request.
    for (const messages of [[request(1, "wait", { _meta }), cancel(1)], [cancel(1)], [request(2, "echo", { _meta })]]) {
      yield* Effect.andThen(stream.send(...messages), Effect.sleep(1))
    }
    return stream.messages
  })
  for (const step of steps) {
    expect(await run(yieldingAt(step, Effect.scoped(afterCancelling)))).toMatchObject([{ id: 2, result: {} }])
  }
})
